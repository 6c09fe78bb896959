"""Scales, zero points and integer weights: the same for both formats and both graphs."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from numpy.typing import NDArray

from foil_edge.audio.frontend import Floats
from foil_edge.console import progress
from foil_edge_calibration.ranges import Ranges
from foil_edge_export.graph import Graph, Kernel, Value
from foil_edge_export.reference import run_float

LEAST_RANGE = 1e-3  # a dead tensor still needs a usable scale


@dataclass(frozen=True)
class QuantParams:
    """A real value is scale * (integer - zero_point), with the integer in -128..127."""

    scale: float
    zero_point: int

    @classmethod
    def for_range(cls, low: float, high: float) -> "QuantParams":
        scale = float(np.float32(max(high - low, LEAST_RANGE) / 255))
        return cls(scale, round(-low / scale) - 128)


@dataclass(frozen=True)
class QuantizedKernel:
    weight: NDArray[np.int8]
    scales: Floats  # one an output channel
    bias: NDArray[np.int32]


@dataclass(frozen=True)
class Quantization:
    activations: dict[str, QuantParams]
    kernels: dict[str, QuantizedKernel]

    def params_of(self, value: Value) -> QuantParams:
        assert value.range_name is not None
        return self.activations[value.range_name]


def _quantized_kernel(kernel: Kernel, source: QuantParams, target: QuantParams) -> QuantizedKernel:
    offsets = (np.arange(len(kernel.bias)) % kernel.dither + 0.5) / kernel.dither - 0.5
    bias = kernel.bias + offsets * target.scale
    scales = np.abs(kernel.weight).max(axis=(1, 2, 3)) / 127
    # A channel with next to no weights must still fit its bias in int32, and its rescaling
    # factor in what the runtimes accept.
    least = np.maximum(np.abs(bias) / 2**30, target.scale / 2**24) / source.scale
    scales = np.maximum(scales, least).astype(np.float32)
    return QuantizedKernel(
        np.rint(kernel.weight / scales[:, None, None, None]).astype(np.int8),
        scales,
        np.rint(bias / (scales.astype(np.float64) * source.scale)).astype(np.int32),
    )


def quantize(graph: Graph, ranges: Ranges) -> Quantization:
    activations = {name: QuantParams.for_range(*span) for name, span in ranges.extremes.items()}
    result = Quantization(activations, {})
    for op in graph.ops:
        if op.kernel and op.kernel.name not in result.kernels:
            params = result.params_of(op.inputs[0]), result.params_of(op.output)
            result.kernels[op.kernel.name] = _quantized_kernel(op.kernel, *params)
    return result


def calibrate(graph: Graph, windows: Sequence[Floats], title: str) -> tuple[Quantization, Floats]:
    """The quantization, and the float output for each window."""
    ranges = Ranges()
    outputs = [run_float(graph, [torch.from_numpy(x)], ranges)[0] for x in progress(windows, title)]
    return quantize(graph, ranges), torch.cat(outputs).flatten(1).numpy()
