from importlib.util import find_spec

import numpy as np
import pytest
from support import foil, foil_json, need

from foil_edge.audio.wav import write_wav
from foil_edge.errors import FoilError
from foil_edge.runtime.model import Model


@pytest.fixture(scope="module")
def micro():
    need(find_spec("tflite_micro"), "the extra micro")
    from foil_edge_firmware_sim import micro

    return micro


def test_the_graphs_run_as_in_litert(micro, tiny_model):
    (outcome,) = foil_json("simulate", "--model", tiny_model, "--board", "micro")
    # tests/device/test_agreement.py holds long audio to the same limit.
    assert max(outcome["stream_difference"], outcome["window_difference"]) < 0.15
    assert {"CONV_2D", "TANH"} <= set(outcome["operators"])
    needed = [*tiny_model.glob("*-step.*.tflite"), *tiny_model.glob("classifier.*.tflite")]
    assert outcome["flash_bytes"] == sum(path.stat().st_size for path in needed)
    assert len(outcome["graphs"]) == len(needed) and not outcome["includes_front_end"]


def test_the_reported_arena_is_enough(micro, tiny_model):
    model = Model(tiny_model)
    path = model.path_of(model.manifest.networks[0].step)
    footprint = micro.MicroSession(path).footprint("first")
    assert 0 < footprint.state_bytes < footprint.arena_bytes < 100_000
    micro.runtime.Interpreter.from_file(str(path), arena_size=footprint.arena_bytes + 1024).invoke()


def test_the_text_leaves_out_the_front_end(micro, tiny_model, tmp_path):
    write_wav(tmp_path / "click.wav", np.ones(100))
    done = foil(
        "simulate", "--model", tiny_model, "--board", "micro", "--input", tmp_path / "click.wav"
    )
    assert "front end is not part" in done.stdout


def test_a_large_model_is_refused(micro, tiny_model, monkeypatch):
    monkeypatch.setattr(micro, "MOST_FLASH_BYTES", 1_000_000)
    with pytest.raises(FoilError, match="MB of flash"):
        micro.check_micro(tiny_model)
