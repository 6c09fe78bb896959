"""What the commands do, and say, when the user names nothing."""

import json
import shutil

import pytest
from storage.smallest import DOMAINS, SETTINGS, stored, write_data
from support import foil, here, here_json


@pytest.fixture(autouse=True)
def elsewhere(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "smallest.toml").write_text(SETTINGS)


def test_a_model_that_the_run_has_outgrown_is_not_used_in_silence(tmp_path):
    for kind in "run", "model":
        stored(kind, tmp_path).rename(f"foil-{kind}")
    data = write_data(tmp_path / "data", DOMAINS[2:], ["beep", "thud"])
    clip = data / DOMAINS[2] / "thud" / "0.wav"
    assert "foil-run" not in here("classify", clip).stderr
    here("train", data, "--config", "smallest.toml")

    assert "thud" in here_json("classify", clip)[0]["scores"]
    assert "uses the run" in here("classify", clip).stderr
    assert here_json("evaluate", data) == here_json("evaluate", data, "--run", "foil-run")
    assert "thud" not in here_json("classify", clip, "--model", "foil-model")[0]["scores"]
    assert "foil-edge export" in foil("listen", "--input", clip).stderr
    here("export", "--int8", "--format", "tflite")
    assert "foil-run" not in foil("listen", "--input", clip).stderr


def test_train_names_its_classes_before_the_long_work(tmp_path):
    data = write_data(tmp_path / "data", DOMAINS[2:], ["beep", "knock_door"])
    said = here("train", data, "--run", stored("run", tmp_path)).stderr
    before = said[: said.index("reading audio")]
    assert all(words in before for words in ("beep", "3", "new", "knock_door"))


def test_from_with_nothing_to_learn_writes_the_run_that_it_reports(tmp_path):
    data = write_data(tmp_path / "data", DOMAINS[:1])
    (result,) = here_json("train", data, "--from", stored("run", tmp_path))
    assert here_json("info", result["run"])[0]["classes"] == result["classes"]


def test_a_student_does_not_claim_its_teachers_accuracy(tmp_path):
    manifest = stored("run", tmp_path) / "run.json"
    content = json.loads(manifest.read_text())
    del content["checksum"]
    content["domains"][0]["held_out_accuracy"] = {"micro": 77.7, "macro": 77.7}
    manifest.write_text(json.dumps(content))
    here("distill", "--run", "run", "--out", "student")
    assert "77.7" in here("info", "run").stdout
    assert "77.7" not in here("info", "student").stdout
    assert "Origin student" in here("info", "student").stdout


def test_a_files_name_cannot_steer_the_terminal(tmp_path):
    clip = write_data(tmp_path, DOMAINS[:1], clips=1) / DOMAINS[0] / "beep" / "0.wav"
    named = shutil.copy(clip, tmp_path / "a\x1b]0;title\x07\tb.wav")
    line = foil("classify", named, "--model", stored("model", tmp_path)).stdout
    assert "\x1b" not in line and line.count("\t") == 2
