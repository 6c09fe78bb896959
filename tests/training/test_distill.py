import shutil

import numpy as np
import pytest
from storage.smallest import command, write_checkpoint
from support import foil_json, here, here_json

from foil_edge.demo import SOUNDS
from foil_edge.training.distill import replay_validation
from foil_edge.training.run_io import load_run


def events(model, recording):
    lines = foil_json("listen", "--model", model, "--input", recording)
    return [line for line in lines if line["type"] == "event"]


def test_the_student_knows_every_domain_from_the_newest_ones_audio(
    tiny_run, tiny_model, demo_data, tmp_path
):
    data, student, model = (
        shutil.copytree(demo_data, tmp_path / "data"),
        tmp_path / "student",
        tmp_path / "model",
    )
    for path in data.glob("[12]*/*/*.wav"):
        path.write_bytes(b"gone")
    before = (tiny_run / "run.json").read_bytes()
    (result,) = here_json("distill", data, "--run", tiny_run, "--out", student)
    assert result["width"] == 4
    assert result["agreement_percent"] > 80
    assert (tiny_run / "run.json").read_bytes() == before
    assert (len(load_run(student).networks), load_run(student).thresholds) == (
        1,
        load_run(tiny_run).thresholds,
    )

    here("export", "--int8", "--run", student, "--model", model)
    assert here_json("evaluate", demo_data, "--model", model)[0]["mean"]["macro"] > 95
    theirs, ours = (events(each, demo_data.parent / "stream.wav") for each in (tiny_model, model))
    assert [event["label"] for event in ours] == list(SOUNDS)
    starts = ([event["start"] for event in each] for each in (ours, theirs))
    assert np.abs(np.subtract(*starts)).max() < 0.7, "within two hops of the teacher's"
    assert (
        "already holds a run"
        in here("distill", "--run", student, "--out", tiny_run, ok=False).stderr
    )


def test_a_narrow_student_needs_no_data_and_can_be_taught(demo_data, tmp_path, hasty):
    teacher, student = tmp_path / "teacher", tmp_path / "student"
    here(
        "train",
        demo_data,
        "--domain",
        "1-studio",
        "--run",
        teacher,
        "--window",
        0.64,
        "--recipe",
        "foil",
        *hasty,
    )
    flags = "--run", teacher, "--out", student, "--unlabelled", demo_data / "3-hall" / "bell"
    assert here_json("distill", *flags, "--width", 1)[0]["width"] == 1
    (result,) = here_json("train", demo_data, "--domain", "2-kitchen", "--run", student)
    assert (result["classes"], len(result["networks"])) == (sorted(SOUNDS), 3)
    assert (
        here_json("distill", "--run", teacher, "--out", tmp_path / "wide", "--budget-ms", 1e6)[0][
            "width"
        ]
        == 2
    )


def test_the_student_of_a_multi_label_checkpoint_gives_its_probabilities(demo_data, tmp_path):
    checkpoint, teacher, student = (tmp_path / name for name in ("p.pth", "teacher", "student"))
    write_checkpoint(checkpoint, panns=True)
    command("import", checkpoint, "--run", teacher)
    command("distill", "--run", teacher, "--out", student)
    sound = demo_data / "1-studio" / "siren" / "0.wav"
    theirs, ours = (here_json("classify", sound, "--run", run)[0] for run in (teacher, student))
    assert sum(ours["scores"].values()) > 2, "sigmoids, not a softmax"
    assert ours["scores"] == pytest.approx(theirs["scores"], abs=0.05)


@pytest.mark.parametrize(
    ("flags", "cause"),
    [(["--budget-ms", 1e-6], "No student fits"), (["--budget-ms", 1, "--width", 2], "not both")],
)
def test_an_impossible_budget_is_refused(tiny_run, tmp_path, flags, cause):
    assert (
        cause
        in here("distill", "--run", tiny_run, "--out", tmp_path / "out", *flags, ok=False).stderr
    )


def test_agreement_is_measured_on_sketches_that_the_student_never_saw(tiny_run):
    run = load_run(tiny_run)
    count = len(run.sketches["1-studio"].labels)
    kept_back = replay_validation(run, "1-studio", 3 * count)
    trained = set(range(3 * count)) - set(kept_back)
    assert kept_back and not {at % count for at in kept_back} & {at % count for at in trained}
