"""The stock ways to run a run's networks, each at its best settings, on one whole window."""

import copy
import logging
import math
import warnings
from collections.abc import Callable, Sequence
from importlib import import_module
from pathlib import Path

import onnx
import torch
from torch import nn

from foil_edge.audio.frontend import Floats
from foil_edge.runtime.backends import LiteRtSession, import_onnxruntime, onnx_options, run_whole
from foil_edge.runtime.memory import settling
from foil_edge.training.models.backbone import Conv, Network
from foil_edge_export.exporter import calibrate
from foil_edge_export.lowering import Lowering
from foil_edge_export.tflite_writer import write_tflite

Embed = Callable[[Floats], Floats]

NAMES = (
    "PyTorch FP32",
    "ONNX Runtime FP32",
    "ONNX Runtime quantize_static",
    "LiteRT INT8, whole window",
)
INT8 = NAMES[2:]


def _fused(network: Network) -> Network:
    fused = copy.deepcopy(network)
    for layer in fused.layers:
        if isinstance(layer, Conv):
            layer.conv, layer.norm = (
                nn.utils.fuse_conv_bn_eval(layer.conv, layer.norm),
                nn.Identity(),
            )
    return fused.to(memory_format=torch.channels_last)


def _onnx_session(path: Path, threads: int, must_be_integer: bool) -> Embed:
    options = onnx_options(threads)
    options.log_severity_level = 3
    if must_be_integer:
        options.optimized_model_filepath = str(path.with_suffix(".executed"))
    with settling(path):
        session = import_onnxruntime().InferenceSession(str(path), options)
    if must_be_integer:
        executed = onnx.load(options.optimized_model_filepath, "protobuf").graph.node
        if (found := {node.op_type for node in executed if "Conv" in node.op_type}) != {
            "QLinearConv"
        }:
            raise SystemExit(f"The peer's convolutions are not all integer: {found}")
    return lambda window: session.run(None, {"x": window[None]})[0][0]


class Peers:
    """Converts one network once, for every peer."""

    def __init__(self, network: Network, windows: Sequence[Floats], folder: Path) -> None:
        folder.mkdir()
        self._torch, self._folder = _fused(network), folder
        with warnings.catch_warnings(action="ignore"):
            example = (torch.from_numpy(windows[0])[None],)
            torch.onnx.export(
                self._torch, example, folder / "float.onnx", input_names=["x"], dynamo=False
            )

        import_onnxruntime()
        logging.disable(logging.WARNING)
        stock, feeds = import_module("onnxruntime.quantization"), ({"x": x[None]} for x in windows)
        reader = type(
            "Reader", (stock.CalibrationDataReader,), {"get_next": lambda _: next(feeds, None)}
        )
        stock.quantize_static(
            folder / "float.onnx",
            folder / "int8.onnx",
            reader(),
            stock.QuantFormat.QOperator,
            ["Conv", "Relu", "AveragePool", "MatMul"],
            per_channel=True,
            activation_type=stock.QuantType.QUInt8,
            weight_type=stock.QuantType.QInt8,
        )
        # What a converter gives: plain convolutions. It even gets the pooling that XNNPACK takes.
        graph = Lowering(network, split_from=math.inf).whole(len(windows[0]))
        (folder / "int8.tflite").write_bytes(
            write_tflite(graph, calibrate(graph, windows, folder.name)[0])
        )

    def load(self, threads: int) -> dict[str, Embed]:
        litert = LiteRtSession(self._folder / "int8.tflite", threads)
        runners = (
            torch.inference_mode()(lambda x: self._torch(torch.from_numpy(x)[None])[0].numpy()),
            _onnx_session(self._folder / "float.onnx", threads, must_be_integer=False),
            _onnx_session(self._folder / "int8.onnx", threads, must_be_integer=True),
            lambda window: run_whole(litert, window),
        )
        return dict(zip(NAMES, runners, strict=True))
