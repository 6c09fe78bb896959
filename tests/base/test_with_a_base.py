"""The commands, once the real mn04 has been pulled."""

import json
import os
import shutil
import signal
import subprocess
import time

import numpy as np
import pytest
from storage.smallest import SETTINGS, contents
from support import COMMAND, foil, foil_json, here, here_json, public_data

from foil_edge import Event, Listener, Model, Rules
from foil_edge.audio.decode import read_audio
from foil_edge.audio.frontend import RATE
from foil_edge.audio.wav import write_wav
from foil_edge.data.audioset import HOUSEHOLD_ALERTS
from foil_edge.storage.home import base_folder

pytestmark = pytest.mark.slow

CLASSES = "dog", "door_wood_knock", "pouring_water"


@pytest.fixture(autouse=True)
def with_the_base(base_home, tmp_path, monkeypatch):
    monkeypatch.setenv("FOIL_HOME", str(base_home))
    monkeypatch.chdir(tmp_path)


def clips(label, folds):
    return sorted(public_data(f"esc50/{label}").glob(f"[{folds}]-*"))


def gather(folder, labels, folds):
    for label in labels:
        (folder / label).mkdir(parents=True)
        for path in clips(label, folds):
            shutil.copy(path, folder / label)
    return folder


@pytest.fixture(scope="module")
def trained(base_home, tmp_path_factory):
    """A folder with `foil-run` and `foil-model`, of three classes from folds 1 and 2."""
    folder = tmp_path_factory.mktemp("trained")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("FOIL_HOME", str(base_home))
        foil("train", gather(folder / "data", CLASSES, "12"), "--domain", "first", cwd=folder)
        foil("export", "--int8", cwd=folder)
    return folder


def heard(model, samples, rules=None):
    noise = np.random.default_rng(0).normal(0, 5e-4, len(samples))
    listener = Listener(Model(model), rules)
    messages = listener.push(samples + noise) + listener.finish()
    return [message for message in messages if isinstance(message, Event)]


def test_it_takes_the_starters_place_and_raises_only_household_alerts():
    dog = clips("dog", "3")[0]
    done = foil("classify", dog, "--json")
    assert "uses the base" in done.stderr
    assert len(json.loads(done.stdout)["scores"]) == 527
    ready, *lines = foil_json("listen", "--input", dog)
    assert (len(ready["classes"]), set(ready["event_classes"])) == (527, set(HOUSEHOLD_ALERTS))
    assert {line["label"] for line in lines if line["type"] == "event"} == {"Bark"}
    assert [expert["name"] for expert in foil_json("bench")[0]["experts"]] == ["AudioSet"]
    assert foil_json("simulate", "--board", "zero2", "--model", "base")[0]["fits"]


def test_rules_name_audiosets_classes_beside_the_users(trained):
    speech = read_audio(public_data("cases/synthetic_speech.flac"))
    for model in base_folder("model"), trained / "foil-model":
        assert heard(model, speech) == []
        assert {e.label for e in heard(model, speech, Rules(also=["speech"]))} == {"Speech"}


def test_the_run_holds_the_base_unchanged_and_a_domain_adds_no_network(trained, tmp_path):
    run = shutil.copytree(trained / "foil-run", tmp_path / "foil-run")
    base = {name: data for name, data in contents(base_folder("run")).items() if name[0] == "E"}
    later = gather(tmp_path / "later", ["dog", "rooster"], "3")
    (result,) = foil_json(
        "train", later, "--domain", "second", env=os.environ | {"FOIL_HOME": "nowhere"}
    )
    assert (result["classes"], result["networks"]) == ([*CLASSES, "rooster"], ["E1-mobilenet"])
    assert base.items() <= contents(run).items()
    assert "Origin base (mn04)" in here("info", run).stdout
    unheard = gather(tmp_path / "unheard", [*CLASSES, "rooster"], "4")
    here("export", "--int8")
    for flags in ["--run", run], ["--backend", "litert"], ["--backend", "onnx"]:
        assert here_json("evaluate", unheard, *flags)[0]["mean"]["macro"] > 90
    here("report", unheard)
    assert "It started from mn04" in (tmp_path / "foil-report.html").read_text("utf-8")


def test_knocks_over_running_water_and_barks_two_seconds_apart(trained):
    def loudest(path, seconds):
        audio, length = read_audio(path), int(seconds * RATE)
        start = max(0, np.abs(audio).argmax() - RATE // 10)
        return np.pad(audio, (0, length))[start:][:length] / np.abs(audio).max()

    water = np.tile(0.05 * loudest(clips("pouring_water", "1")[0], 2), 30)
    knock = 0.5 * loudest(clips("door_wood_knock", "1")[0], 1)
    for second in 10, 25, 40:
        water[second * RATE :][: len(knock)] += knock
    labels = [event.label for event in heard(trained / "foil-model", water)]
    assert labels == ["pouring_water", *["door_wood_knock"] * 3]

    bark = np.pad(0.3 * loudest(clips("dog", "1")[0], 0.4), (0, int(1.6 * RATE)))
    events = heard(trained / "foil-model", np.pad(np.tile(bark, 5), (2 * RATE, RATE)))
    assert [event.start for event in events] == pytest.approx([2, 4, 6, 8, 10], abs=0.5)


def test_speech_can_be_a_class_though_the_negatives_hold_speech(tmp_path):
    *taught, unheard = (read_audio(path) for path in sorted(public_data("speech").iterdir()))
    data = gather(tmp_path / "data", ["dog"], "12")
    for number, audio in enumerate(taught):
        for at, piece in enumerate(np.array_split(audio[: 20 * RATE], 5)):
            write_wav(data / "talk" / f"voice{number}part{at}.wav", piece)
    here("train", data)
    here("export", "--int8", "--format", "tflite")
    for piece in np.array_split(unheard[: 20 * RATE], 5):
        assert {event.label for event in heard("foil-model", piece)} == {"talk"}


def test_one_class_is_not_everything(tmp_path):
    here("train", gather(tmp_path / "data", ["dog"], "12"))
    others = [clips(label, "3")[0] for label in ("rain", "clock_tick", "clapping", "siren")]
    lines = here_json("classify", clips("dog", "3")[0], *others, "--run", "foil-run")
    assert [line["label"] for line in lines] == ["dog", *["background"] * 4]


def test_foil_fine_tunes_it_and_a_student_is_a_cnn14(trained, demo_data, tmp_path):
    (tmp_path / "quick.toml").write_text(SETTINGS.replace("window = 0.64", ""))
    flags = "--from", "base", "--config", "quick.toml"
    data = shutil.copytree(demo_data, tmp_path / "data", ignore=shutil.ignore_patterns("3-hall"))
    (result,) = here_json("train", data, *flags, "--recipe", "foil")
    assert result["networks"][:3] == ["E1-mobilenet", "E2-tuned-class", "E2-crnn"]
    here("export", "--int8", "--format", "tflite")
    assert Model("foil-model").classes == result["classes"]

    here("train", data, *flags, "--run", "frozen")
    here("distill", data, "--run", "frozen", "--out", "student", "--width", 2)
    (student,) = here_json("info", "student")
    assert [each["shape"]["kind"] for each in student["networks"].values()] == ["cnn14"]


def test_the_study_starts_from_it(tmp_path):
    rows = [
        f"{path},{label},D{at % 2},{'test' if fold == '3' else 'train'}\n"
        for label in CLASSES
        for fold in "13"
        for at, path in enumerate(clips(label, fold))
    ]
    (tmp_path / "clips.csv").write_text("filename,class,domain,split\n" + "".join(rows))
    flags = "--from", "base", "--seeds", 1, "--only", "frozen", "--only", "joint-frozen"
    (trial,) = foil_json("study", "clips.csv", *flags)[0]["trials"]
    assert [len(trial["accuracy"][name]) for name in ("frozen", "joint-frozen")] == [2, 1]
    assert trial["accuracy"]["frozen"][-1]["D0"]["macro"] > 80


def test_a_method_or_scratch_leaves_the_base_out(demo_data, hasty, tmp_path):
    for number, flags in enumerate([hasty, ("--from", "scratch", *hasty)]):
        (result,) = here_json("train", demo_data / "1-studio", "--run", f"run{number}", *flags)
        assert result["networks"] == ["E1-cnn14"]


def test_a_killed_pull_leaves_the_old_base_whole(base_home):
    before = base_folder("run")
    with subprocess.Popen(
        [*COMMAND, "pull", "--file", public_data("pretrained/mn04_as.pt")]
    ) as pull:
        while len(list(base_home.glob("base-*"))) < 2:
            time.sleep(0.1)
        assert "Another foil-edge is pulling" in here("pull", "--file", __file__, ok=False).stderr
        pull.send_signal(signal.SIGKILL)
    assert base_folder("run") == before
    for kind in "run", "model":
        here("info", base_folder(kind))
    here("pull", "--file", __file__, ok=False)
    assert list(base_home.glob("base-*")) == [before.parent]
