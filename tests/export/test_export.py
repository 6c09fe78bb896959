import json

import numpy as np
import pytest
from storage.smallest import stored
from support import here, here_json

from foil_edge import Model
from foil_edge.audio.frontend import PANNS
from foil_edge.runtime.backends import run_whole
from foil_edge.runtime.head import concatenate
from foil_edge.training.run import FloatScorer
from foil_edge.training.run_io import load_run
from foil_edge_calibration.ranges import Ranges
from foil_edge_export import exporter
from foil_edge_export.lowering import Lowering

BACKENDS = ["litert", "onnx"]


@pytest.mark.parametrize("backend", BACKENDS)
def test_int8_gives_the_scores_of_float(tiny_run, tiny_model, demo_data, backend):
    files = sorted(demo_data.glob("*/*/[01].wav"))
    floats = here_json("classify", *files, "--run", tiny_run)
    integers = here_json("classify", *files, "--model", tiny_model, "--backend", backend)
    assert [line["label"] for line in integers] == [file.parent.name for file in files]
    for ours, theirs in zip(integers, floats, strict=True):
        assert ours["scores"] == pytest.approx(theirs["scores"], abs=0.03)


@pytest.mark.parametrize("backend", BACKENDS)
def test_the_ranges_hold_for_silence_and_full_scale(tiny_run, tiny_model, backend):
    scorer, model, at = (
        FloatScorer(load_run(tiny_run)),
        Model(tiny_model, backend),
        np.arange(61_440),
    )
    for samples in (
        0 * at,
        np.sign(np.sin(at / 9)),
        np.random.default_rng(5).uniform(-1, 1, len(at)),
    ):
        window = PANNS.log_mel(samples)
        for session, wanted in zip(model.window_sessions, scorer.embed(window), strict=True):
            assert concatenate([run_whole(session, window)]) @ concatenate([wanted]) > 0.98


def test_the_manifest_describes_the_model(tiny_model):
    manifest = json.loads((tiny_model / "model.json").read_text())
    assert (manifest["version"], manifest["hop_s"], manifest["calibration"]) == (3, 0.32, "replay")
    assert manifest["head"]["classes"] == ["beep", "bell", "knock", "siren"]
    assert manifest["front_end"]["sample_rate"] == 32_000
    assert [each["expert"] for each in manifest["networks"]] == [
        "1-studio",
        *["2-kitchen"] * 2,
        *["3-hall"] * 2,
    ]
    assert all(each["step"]["macs"] < each["window"]["macs"] for each in manifest["networks"])


def test_one_format_another_hop_and_real_audio(tiny_run, demo_data, tmp_path):
    audio = demo_data / "3-hall" / "bell"
    flags = "--run", tiny_run, "--model", tmp_path, "--format", "onnx", "--hop", 0.64
    assert "mean cosine" in here("export", "--int8", *flags, "--calibration-audio", audio).stdout
    assert not list(tmp_path.glob("*.tflite"))
    assert (Model(tmp_path).backend, Model(tmp_path).hop_s) == ("onnx", 0.64)
    assert (
        "no graphs for the back end litert"
        in here("bench", "--model", tmp_path, "--backend", "litert", ok=False).stderr
    )


def test_a_model_that_strays_from_float_is_refused(tiny_run, demo_data, tmp_path, monkeypatch):
    observe = Ranges.observe
    monkeypatch.setattr(
        Ranges, "observe", lambda self, name, values: observe(self, name, values * 300)
    )
    flags = (
        "--run",
        tiny_run,
        "--model",
        tmp_path / "model",
        "--calibration-audio",
        demo_data / "3-hall" / "bell",
    )
    assert "under 0.98" in here("export", "--int8", *flags, ok=False).stderr
    assert not (tmp_path / "model" / "model.json").exists()


@pytest.mark.parametrize("hop", [0, 0.5, -0.32, 2.24, "nan"])
def test_a_bad_hop_is_refused(tiny_run, tmp_path, hop):
    result = here(
        "export", "--int8", "--run", tiny_run, "--model", tmp_path, "--hop", hop, ok=False
    )
    assert "multiple of 0.32" in result.stderr


def test_a_wrong_step_graph_is_refused(tmp_path, monkeypatch):
    step = Lowering.step

    def backwards(self, hop_frames, window_frames):
        graph = step(self, hop_frames, window_frames)
        graph.outputs[0] = graph.apply("mul", graph.outputs[0], -np.ones((1, 1, 1, 1), np.float32))
        return graph

    monkeypatch.setattr(Lowering, "step", backwards)
    flags = "--run", stored("run", tmp_path), "--model", tmp_path / "model"
    assert "E1-cnn14's step" in here("export", *flags, ok=False).stderr


def test_a_classifier_that_gives_other_answers_is_refused(tmp_path, monkeypatch):
    lower = exporter.quantized_classifier
    monkeypatch.setattr(
        exporter, "quantized_classifier", lambda parts, seen: lower([-p for p in parts], seen)
    )
    flags = "--run", stored("run", tmp_path), "--model", tmp_path / "model"
    assert "picks the float class" in here("export", *flags, ok=False).stderr
