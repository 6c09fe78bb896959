"""Scales, zero points and integer weights: the same for both formats and both graphs."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from foil_edge.audio.frontend import Floats
from foil_edge_calibration.ranges import Ranges
from foil_edge_export.graph import Graph, Kernel, Value

LEAST_RANGE = 1e-3  # a dead tensor still needs a usable scale


@dataclass(frozen=True)
class Grid:
    """A real value is scale * (integer - zero_point), with the integer in -128..127."""

    scale: float
    zero_point: int

    @classmethod
    def holding(cls, low: float, high: float) -> "Grid":
        scale = float(np.float32(max(high - low, LEAST_RANGE) / 255))
        return cls(scale, round(-low / scale) - 128)


@dataclass(frozen=True)
class IntegerKernel:
    weight: NDArray[np.int8]
    scales: Floats  # one an output channel
    bias: NDArray[np.int32]


@dataclass(frozen=True)
class Quantization:
    grids: dict[str, Grid]
    kernels: dict[str, IntegerKernel]

    def grid_of(self, value: Value) -> Grid:
        assert value.grid is not None
        return self.grids[value.grid]


def _integer_kernel(kernel: Kernel, source: Grid, target: Grid) -> IntegerKernel:
    offsets = (np.arange(len(kernel.bias)) % kernel.dither + 0.5) / kernel.dither - 0.5
    bias = kernel.bias + offsets * target.scale
    scales = np.abs(kernel.weight).max(axis=(1, 2, 3)) / 127
    # A channel with next to no weights must still fit its bias in int32, and its rescaling
    # factor in what the runtimes accept.
    least = np.maximum(np.abs(bias) / 2**30, target.scale / 2**24) / source.scale
    scales = np.maximum(scales, least).astype(np.float32)
    return IntegerKernel(
        np.rint(kernel.weight / scales[:, None, None, None]).astype(np.int8),
        scales,
        np.rint(bias / (scales.astype(np.float64) * source.scale)).astype(np.int32),
    )


def quantize(graph: Graph, ranges: Ranges) -> Quantization:
    result = Quantization({name: Grid.holding(*span) for name, span in ranges.extremes.items()}, {})
    for op in graph.ops:
        if op.kernel and op.kernel.name not in result.kernels:
            grids = result.grid_of(op.inputs[0]), result.grid_of(op.output)
            result.kernels[op.kernel.name] = _integer_kernel(op.kernel, *grids)
    return result
