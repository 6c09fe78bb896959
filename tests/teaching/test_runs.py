"""`train` in a known domain, `classes` and `undo` on a run, and export over a taught model."""

import json
import shutil

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from storage.smallest import DOMAINS, contents, stored, train, write_data
from support import here, here_json
from teaching.clips import ROOM, heard, size_bytes, write_clips

from foil_edge import Model
from foil_edge.runtime.manifest import MODEL_FORMAT
from foil_edge.storage.writing import writing
from foil_edge.teaching import teach
from foil_edge.training import comparison
from foil_edge.training.run_io import RUN_FORMAT, load_run
from foil_edge.training.shared_rows import load_rows, save_rows


def detectors(folder):
    run = load_run(folder)
    return dict(zip(run.classes, run.detectors.weights[0].tolist(), strict=True))


def test_new_and_moved_clips_are_learned_with_no_new_network(run, demo_data, data):
    before, files, size = load_run(run), contents(run), size_bytes(run)
    shutil.copytree(demo_data / ROOM, data / ROOM)
    assert "nothing new" in here("train", data, "--run", run).stderr

    write_clips(data / ROOM / "ding", "bell", 2)
    path = min(data.glob("*/knock/*"))
    path.rename(data / ROOM / "beep" / "moved.wav")
    result = here("train", data, "--run", run, "--force", "--json")
    assert "Learning 3 clips" in result.stderr
    assert [each["before"] is None for each in json.loads(result.stdout)["effects"]][-2:] == [0, 1]

    after = load_run(run)
    assert after.networks_fingerprint() == before.networks_fingerprint()
    assert sum(d.clips for d in after.domains) == len(after.clips) == len(before.clips) + 2
    (moved,) = set(before.clips) - set(after.clips)
    for each, label in (before, "knock"), (after, "beep"):
        labels = each.examples.labels[each.examples.clips == moved.number]
        assert {each.classes[at] for at in labels} == {label}
    assert size_bytes(run) < 1.2 * size
    here("undo", "--run", run)
    assert contents(run) == files


def test_train_stops_if_an_old_class_would_lose_much(run, data):
    files = contents(run)
    write_clips(data / ROOM / "background", "siren", 24)
    result = here("train", data, "--run", run, ok=False)
    assert result.exit_code == 3 and "siren could lose" in result.stderr
    assert str(data / ROOM / "background") in result.stderr
    assert contents(run) == files


def test_a_few_confusable_clips_do_not_stop_a_class_that_gains_as_many(run, data, monkeypatch):
    monkeypatch.setattr(comparison, "MOST_LOST_POINTS", -100)  # any class with culprits would stop
    write_clips(data / ROOM / "bell", "siren", 2)
    assert "siren could lose" in here("train", data, "--run", run, ok=False).stderr
    write_clips(data / ROOM / "siren", "siren", 2, seed=1)
    here("train", data, "--run", run)


def test_removing_and_merging_leave_the_other_classes_alone(run, demo_data):
    before = detectors(run)
    here("classes", "remove", "beep", "--run", run)
    here("classes", "rename", "siren", "bell", "--run", run)
    after = detectors(run)
    assert list(after) == [name for name in before if name not in ("beep", "siren")]
    assert after["knock"] == before["knock"]
    for sound, label in ("siren", "bell"), ("knock", "knock"):
        path = min((demo_data / ROOM / sound).iterdir())
        named = here_json("classify", path, "--run", run)[0]["scores"]
        assert max(named, key=named.get) == label


def test_a_run_of_format_1_is_edited_goes_on_learning_and_is_put_back(tmp_path):
    run = stored("run", tmp_path)
    files = contents(run)
    here("classes", "remove", "beep", "--run", run)
    train(write_data(tmp_path / "data", DOMAINS[2:]), run)
    assert load_run(run).classes == ["knock", "beep"]
    for _ in range(2):
        here("undo", "--run", run)
    assert contents(run) == files


@pytest.mark.slow
def test_what_was_taught_outlives_exports_and_comes_back_into_the_run(run, model, data, tmp_path):
    export = "export", "--model", model, "--format", "tflite", "--run"
    here("classes", "remove", "siren", "--model", model)
    teach(write_clips(data / "wail", "siren"), model)
    classes = Model(model).classes
    here(*export, run)
    assert Model(model).classes == classes and "wail" in heard(model, "siren")

    other, files = train(write_data(tmp_path / "few", [ROOM]), tmp_path / "other"), contents(model)
    assert "other networks" in here(*export, other, ok=False).stderr
    assert "other networks" in here("train", model, "--run", other, ok=False).stderr
    assert contents(model) == files
    here(*export, other, "--force")
    assert "wail" not in Model(model).classes
    here(*export, run)
    assert "wail" in heard(model, "siren")

    here("classes", "remove", "siren", "--run", run)
    assert here_json("train", model, "--run", run)[0]["classes"] == classes
    assert "nothing new" in here("train", model, "--run", run).stderr
    here(*export, run)
    assert not MODEL_FORMAT.read(model).taught.detected and "wail" in heard(model, "siren")


@given(st.lists(st.lists(st.integers(0, 9), min_size=1), min_size=1, max_size=4))
def test_shared_rows_are_read_back_and_written_once(tmp_path_factory, versions):
    folder, parts, seen = tmp_path_factory.mktemp("rows"), [], set()
    with writing(RUN_FORMAT, folder) as writer:
        for values in versions:
            rows = np.array(values, np.float16)[:, None]
            saved = save_rows(writer, "rows", rows, parts)
            assert np.array_equal(load_rows(folder, saved), rows)
            assert set(saved.parts) <= set(parts) or not set(values) <= seen
            parts, seen = saved.parts, set(values)
