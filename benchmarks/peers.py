"""The stock ways to run a run's networks, each at its best settings, on one whole window."""

import copy
import logging
import warnings
from collections.abc import Callable, Sequence
from functools import partial
from importlib import import_module
from pathlib import Path

import onnx
import torch
from torch import nn

from foil_edge.audio.frontend import Floats
from foil_edge.runtime.backends import LiteRtSession, import_onnxruntime, onnx_options, run_whole
from foil_edge.runtime.memory import settling
from foil_edge.training.models.backbone import Backbone
from foil_edge.training.models.cnn14 import Conv
from foil_edge.training.models.mobilenet import ConvNorm
from foil_edge_export.lowering import Lowering
from foil_edge_export.quantization import calibrate
from foil_edge_export.tflite_writer import write_tflite

Embed = Callable[[Floats], Floats]

NAMES = (
    "PyTorch FP32",
    "ONNX Runtime FP32",
    "LiteRT FP32, from our writer",
    "ONNX Runtime quantize_static",
    "LiteRT INT8, from our writer",
)
INT8 = NAMES[3:]


def _fused(network: Backbone) -> Backbone:
    fused = copy.deepcopy(network)
    for layer in list(fused.modules()):
        if type(layer) in (Conv, ConvNorm):  # a dynamic convolution mixes its kernels first
            layer.conv, norm = nn.utils.fuse_conv_bn_eval(layer.conv, layer.norm), layer.norm
            layer.norm = nn.Identity()
            layer.norm.weight = norm.weight  # MobileNet's embedding is scaled by these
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

    def __init__(self, network: Backbone, windows: Sequence[Floats], folder: Path) -> None:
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
        # Plain layers, as a converter gives. They even get our forms of pooling and hard-swish,
        # which XNNPACK takes, while it leaves a converter's 8-bit ones to slower kernels.
        graph = Lowering(network, stock=True).whole(len(windows[0]))
        (folder / "float.tflite").write_bytes(write_tflite(graph, None))
        (folder / "int8.tflite").write_bytes(
            write_tflite(graph, calibrate(graph, windows, folder.name)[0])
        )

    def load(self, threads: int) -> dict[str, Embed]:
        runners = (
            torch.inference_mode()(lambda x: self._torch(torch.from_numpy(x)[None])[0].numpy()),
            _onnx_session(self._folder / "float.onnx", threads, must_be_integer=False),
            partial(run_whole, LiteRtSession(self._folder / "float.tflite", threads)),
            _onnx_session(self._folder / "int8.onnx", threads, must_be_integer=True),
            partial(run_whole, LiteRtSession(self._folder / "int8.tflite", threads)),
        )
        return dict(zip(NAMES, runners, strict=True))
