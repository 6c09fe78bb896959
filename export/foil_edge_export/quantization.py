"""Scales, zero points and integer weights: the same for both formats and both graphs."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from foil_edge.audio.frontend import Floats
from foil_edge.console import progress
from foil_edge_calibration.ranges import Ranges
from foil_edge_export.graph import BAND, Graph, Op, Value
from foil_edge_export.portability import PAST_A_HALF, portable_scales
from foil_edge_export.reference import run_float
from foil_edge_export.rounding import InputMoments, stretched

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
    # Runtimes take one scale a tensor. A channel that needs its own is stored times a gain.
    gains: dict[str, Floats] = field(default_factory=dict)

    def params_of(self, value: Value) -> QuantParams:
        assert value.range_name is not None
        return self.activations[value.range_name]

    def gains_of(self, value: Value) -> Floats:
        return self.gains.get(value.range_name or "", np.ones(value.shape[-1], np.float32))

    def ops_with_gains(self, graph: Graph) -> Iterator[Op]:
        """The graph's ops, with the gains applied on the way to 8 bits and removed on the way back.

        A convolution needs no such step, as its integer weights already allow for them.
        """
        for op in graph.ops:
            x, y = op.inputs[0], op.output
            between = Value(f"{y.name}_with_gains", y.shape)
            if op.type == "quantize" and y.range_name in self.gains:
                yield _scaling(x, self.gains_of(y) * np.float32(PAST_A_HALF), between)
                yield replace(op, inputs=(between,))
            elif op.type == "dequantize" and x.range_name in self.gains:
                yield replace(op, output=between)
                yield _scaling(between, np.reciprocal(self.gains_of(x)), y)
            else:
                yield op

    def to_arrays(self) -> dict[str, NDArray[Any]]:
        arrays: dict[str, NDArray[Any]] = {f"gains.{k}": each for k, each in self.gains.items()}
        for name, params in self.activations.items():
            arrays[f"params.{name}"] = np.array([params.scale, params.zero_point], np.float32)
        for name, kernel in self.kernels.items():
            arrays |= {f"{part}.{name}": array for part, array in vars(kernel).items()}
        return arrays

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, NDArray[Any]]) -> "Quantization":
        parts: dict[str, dict[str, NDArray[Any]]] = defaultdict(dict)
        for key, array in arrays.items():
            part, name = key.split(".", 1)
            parts[part][name] = array
        activations = {k: QuantParams(float(s), int(z)) for k, (s, z) in parts["params"].items()}
        kernels = {
            name: QuantizedKernel(weight, parts["scales"][name], parts["bias"][name])
            for name, weight in parts["weight"].items()
        }
        return cls(activations, kernels, parts["gains"])


def _scaling(x: Value, factors: Floats, output: Value) -> Op:
    # Repeated for every band, as runtimes are slow to broadcast a short vector.
    tiled = np.tile(factors, (1, 1, x.shape[BAND], 1))
    return Op("mul", (x, Value(f"{output.name}_factors", tiled.shape, constant=tiled)), output)


def _quantized_kernel(op: Op, known: Quantization, moments: InputMoments | None) -> QuantizedKernel:
    (x,), kernel = op.inputs, op.kernel
    assert kernel is not None
    source, target = known.params_of(x), known.params_of(op.output)
    input_gains = known.gains_of(x).reshape((-1, 1, 1, 1) if kernel.depthwise else -1)
    output_gains = known.gains_of(op.output)
    factors = output_gains[:, None, None, None] / input_gains
    weight = kernel.weight * factors
    offsets = (np.arange(len(kernel.bias)) % kernel.dither + 0.5) / kernel.dither - 0.5
    bias = kernel.bias * output_gains + offsets * target.scale
    scales = np.abs(weight).max(axis=(1, 2, 3)) / 127
    # A channel with next to no weights must still fit its bias in int32, and its rescaling
    # factor in what the runtimes accept.
    least = np.maximum(np.abs(bias) / 2**30, target.scale / 2**24) / source.scale
    scales = np.maximum(scales, least).astype(np.float32)
    if moments is None:
        if kernel.dither == 1:  # no layer follows a dithered one, so precision counts more
            scales = portable_scales(scales, source.scale, target.scale)
        integers = np.rint(weight / scales[:, None, None, None])
    else:
        choices = portable_scales(stretched(scales, weight[0].size), source.scale, target.scale)
        integers, scales, shift = moments.round(weight, choices, known.gains_of(x))
        bias = bias + shift
    bias = np.rint(bias / (scales.astype(np.float64) * source.scale))
    return QuantizedKernel(integers.astype(np.int8), scales, bias.astype(np.int32))


def with_kernels(
    graph: Graph, known: Quantization, moments: Mapping[str, InputMoments]
) -> Quantization:
    """`known` with integer weights. Those that have no moments round to nearest."""
    ops = {op.kernel.name: op for op in graph.ops if op.kernel}
    kernels = {name: _quantized_kernel(op, known, moments.get(name)) for name, op in ops.items()}
    return replace(known, kernels=kernels)


def quantize(graph: Graph, ranges: Ranges) -> Quantization:
    activations = {name: QuantParams.for_range(*span) for name, span in ranges.extremes.items()}
    return with_kernels(graph, Quantization(activations, {}), {})


def calibrate(graph: Graph, windows: Sequence[Floats], title: str) -> tuple[Quantization, Floats]:
    """The quantization, and the float output for each window."""
    ranges = Ranges()
    outputs = [run_float(graph, [torch.from_numpy(x)], ranges)[0] for x in progress(windows, title)]
    return quantize(graph, ranges), torch.cat(outputs).flatten(1).numpy()
