"""TFLite Micro rounds twice where LiteRT rounds once. At portable scales, no integer shows it."""

from importlib.util import find_spec

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import need

from foil_edge.runtime.backends import LiteRtSession
from foil_edge_export import quantization
from foil_edge_export.graph import Graph, Kernel
from foil_edge_export.portability import portable_scales
from foil_edge_export.tflite_writer import write_tflite


def share_that_differs(path, depthwise):
    """Of one convolution's outputs."""
    from foil_edge_firmware_sim.micro import MicroSession

    rng, graph = np.random.default_rng(0), Graph()
    x = rng.integers(-128, 128, (1, 64, 64, 16)).astype(np.float32)
    weight = rng.normal(size=(16, 3, 3, 1 if depthwise else 16)).astype(np.float32)
    kernel = Kernel("k", weight, rng.normal(size=16).astype(np.float32), depthwise)
    rounded = graph.quantize(graph.input("log_mels", x.shape), "input")
    graph.outputs.append(graph.apply("dequantize", graph.conv(rounded, kernel)))
    path.write_bytes(write_tflite(graph, quantization.calibrate(graph, [x[0]], "")[0]))
    (micro,), (litert,) = (each.run([x]) for each in (MicroSession(path), LiteRtSession(path, 1)))
    return np.mean(np.abs(micro - litert) > 1e-2)


@pytest.mark.parametrize("depthwise", [False, True])
def test_tflite_micro_gives_litert_s_integers(tmp_path, monkeypatch, depthwise):
    need(find_spec("tflite_micro"), "the extra micro")
    assert share_that_differs(tmp_path / "portable", depthwise) == 0
    monkeypatch.setattr(quantization, "portable_scales", lambda scales, *_: scales)
    assert share_that_differs(tmp_path / "plain", depthwise) > 1e-4


@given(*[st.floats(1e-6, 10)] * 3)
def test_a_portable_scale_clips_no_weight_and_keeps_most_of_the_range(scale, source, target):
    scales = np.array([scale], np.float32)
    assert 1 <= portable_scales(scales, source, target) / scales < 1.5
