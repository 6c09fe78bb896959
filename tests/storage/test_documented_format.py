"""docs/formats.md is enough to run a model without foil-edge."""

import re

import numpy as np
import onnx
import pytest
from storage.make_fixtures import signal
from storage.smallest import FIXTURES, stored
from support import ROOT

from foil_edge.runtime.model import Model


@pytest.mark.parametrize("version", ["v2", "v3"])
def test_the_example_gives_the_models_probabilities(version, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    model = Model(stored("model", tmp_path, version).rename("foil-model"))
    example = re.search(r"```python\n(.*?)```", (ROOT / "docs/formats.md").read_text("utf-8"), re.S)
    names = {"log_mel": signal()}
    exec(example[1], names)
    np.testing.assert_allclose(names["probabilities"], model.score(signal()).probabilities, 1e-2)
    scores = model.head.scores(model.logits(model.embed(signal())))
    np.testing.assert_allclose(names["scores"], scores, atol=1e-3)


def test_the_names_and_types_of_a_step():
    lite = Model(FIXTURES / "v1" / "model").step_sessions[0].interpreter
    graph = onnx.load(next(FIXTURES.glob("v1/onnx-model/*-step.*"))).graph
    states = [f"state_{number}" for number in range(len(graph.input) - 1)]
    for names, in_tflite, in_onnx in (
        (["log_mel", *states], lite.get_input_details(), graph.input),
        (["output", *(f"next_{name}" for name in states)], lite.get_output_details(), graph.output),
    ):
        assert [each["name"] for each in in_tflite] == [each.name for each in in_onnx] == names
        assert {each["dtype"] for each in in_tflite[1:]} == {np.int8}
        assert {each.type.tensor_type.elem_type for each in in_onnx[1:]} == {onnx.TensorProto.UINT8}
