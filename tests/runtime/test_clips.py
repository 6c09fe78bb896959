import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.metrics import accuracy_score, balanced_accuracy_score
from support import here, here_json

from foil_edge import Model
from foil_edge.audio.wav import write_wav
from foil_edge.demo import SOUNDS, clip
from foil_edge.runtime.clips import windows
from foil_edge.runtime.evaluation import accuracy


@given(st.integers(1, 100), st.lists(st.integers(0, 100), max_size=6))
def test_windows_half_overlap_and_end_with_the_clip(length, cuts):
    samples = np.arange(1, length + 1, dtype=np.float32)
    found = [window.tolist() for window in windows(np.split(samples, sorted(cuts)), 20)]
    starts = sorted({*range(0, length - 19, 10), max(0, length - 20)})
    assert found == [np.pad(samples, (0, 20))[start : start + 20].tolist() for start in starts]


@pytest.mark.parametrize("label", SOUNDS)
def test_a_minute_of_room_noise_does_not_outvote_a_sound(tiny_model, tmp_path, label):
    write_wav(
        tmp_path / "long.wav", np.roll(clip(label, "3-hall", np.random.default_rng(3), 60), 900_000)
    )
    assert Model(tiny_model).classify(tmp_path / "long.wav")[label] > 0.5


@pytest.mark.filterwarnings("ignore::UserWarning")
@given(st.lists(st.tuples(st.integers(0, 3), st.integers(0, 4)), min_size=1))
def test_accuracy_matches_scikit_learn(pairs):
    truths, choices = zip(*pairs, strict=True)
    wanted = {
        "micro": 100 * accuracy_score(truths, choices),
        "macro": 100 * balanced_accuracy_score(truths, choices),
    }
    assert accuracy(truths, choices) == pytest.approx(wanted)


def test_evaluate_scores_the_test_split_or_says_that_there_is_none(tiny_model, demo_data, tmp_path):
    assert (
        "no test split"
        in here("evaluate", demo_data, "--model", tiny_model, "--domain", "3-hall").stderr
    )
    table, hall = tmp_path / "clips.csv", demo_data / "3-hall"
    rows = [
        ("beep/0", "beep", "test"),
        ("beep/1", "beep", "test"),
        ("beep/2", "bell", "test"),
        ("bell/0", "knock", "train"),
    ]
    table.write_text(
        "filename,class,split\n" + "".join(f"{hall / n}.wav,{c},{s}\n" for n, c, s in rows)
    )
    (result,) = here_json("evaluate", table, "--model", tiny_model)
    assert result["mean"] == pytest.approx({"micro": 200 / 3, "macro": 50})
    table.write_text(f"filename,class\n{hall}/beep/0.wav,dog\n")
    assert (
        "Unknown labels in the data: dog"
        in here("evaluate", table, "--model", tiny_model, ok=False).stderr
    )


def test_classify_goes_on_past_a_bad_file_and_writes_a_submission(tiny_model, demo_data, tmp_path):
    (tmp_path / "notes.wav").write_text("not audio")
    (tmp_path / "=1+1.wav").write_bytes((demo_data / "3-hall/siren/0.wav").read_bytes())
    files = (
        tmp_path / "notes.wav",
        demo_data / "3-hall/bell/0.wav",
        tmp_path / "absent.wav",
        tmp_path / "=1+1.wav",
    )
    result = here(
        "classify", *files, "--model", tiny_model, "--submission", tmp_path / "out.tsv", ok=False
    )
    assert all(words in result.stderr for words in ("notes.wav", "absent.wav", "2 of 4"))
    assert (tmp_path / "out.tsv").read_text() == "0.wav\tbell\n'=1+1.wav\tsiren\n"
