"""Convolutions of very few channels, with bands moved into the channels.

Runtimes work on 16 or more channels at a time, so these would leave most lanes idle. The integer
weights are only copied to new places, and the results are the same to the bit.
"""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from foil_edge_export.graph import BAND, TIME, Graph, Kernel, Op, Value
from foil_edge_export.quantization import Quantization, QuantizedKernel

MOST_DEPTHWISE_CHANNELS = 8
GROUP_BANDS = 8


def _repeated(integer: QuantizedKernel, weight: NDArray[np.int8]) -> QuantizedKernel:
    """`weight` is (positions, outputs, time, bands, inputs), and each position is a new output."""
    scales, bias = np.tile(integer.scales, len(weight)), np.tile(integer.bias, len(weight))
    return QuantizedKernel(weight.reshape(-1, *weight.shape[2:]), scales, bias)


def _one_channel(
    graph: Graph, x: Value, kernel: Kernel, integer: QuantizedKernel
) -> tuple[Value, QuantizedKernel]:
    """Groups of bands become channels, and each output reads its group and the two beside it."""
    positions = range(0, GROUP_BANDS, kernel.stride[1])
    weight = np.zeros((len(positions), *integer.weight.shape[:2], 3 * GROUP_BANDS), np.int8)
    for each, band in zip(weight, positions, strict=True):
        each[..., GROUP_BANDS + band - 1 : GROUP_BANDS + band + 2] = integer.weight[..., 0]
    grouped = graph.reshape(x, x.shape[TIME], x.shape[BAND] // GROUP_BANDS)
    return grouped, _repeated(integer, weight.reshape(*weight.shape[:3], 3, GROUP_BANDS))


def _depthwise(graph: Graph, x: Value, integer: QuantizedKernel) -> tuple[Value, QuantizedKernel]:
    """All the bands become channels, in three copies: shifted up, as they are, and shifted down."""
    bands = x.shape[BAND]
    weight = np.stack([integer.weight] * bands)
    weight[0, :, :, 0] = weight[-1, :, :, 2] = 0  # so anything may stand in for the padding
    filler = graph.slice(x, BAND, 0, 1)
    padded = graph.concat([filler, x, filler], BAND)
    copies = graph.concat([graph.slice(padded, BAND, at, at + bands) for at in range(3)], BAND)
    return graph.reshape(copies, x.shape[TIME], 3), _repeated(integer, weight)


def _is_narrow(op: Op) -> bool:
    """Whether this is a 3x3 convolution of one of the two forms that gain."""
    kernel, (_, _, bands, channels) = op.kernel, op.inputs[0].shape
    if not kernel or kernel.weight.shape[1:3] != (3, 3) or op.padding.bands != 1:
        return False
    if kernel.depthwise:
        return channels <= MOST_DEPTHWISE_CHANNELS and kernel.stride[1] == 1
    return channels == 1 and kernel.stride[1] == 2 and bands % GROUP_BANDS == 0


def widened(graph: Graph, quantization: Quantization) -> tuple[Graph, Quantization]:
    if graph.stock:
        return graph, quantization
    kernels, ops = dict(quantization.kernels), list[Op]()
    added = Graph(ops=list(graph.ops))  # so that new tensors get new names
    for op in graph.ops:
        if not (kernel := op.kernel) or not _is_narrow(op):
            ops.append(op)
            continue
        first, padding, integer = len(added.ops), op.padding, quantization.kernels[kernel.name]
        if kernel.depthwise:
            x, integer = _depthwise(added, op.inputs[0], integer)
            padding = replace(padding, bands=0)
        else:
            x, integer = _one_channel(added, op.inputs[0], kernel, integer)
        kernels[kernel.name] = integer
        weight = integer.weight.astype(np.float32)  # writers read only its shape
        y = added.conv(x, replace(kernel, weight=weight, stride=(kernel.stride[0], 1)), padding)
        ops += [*added.ops[first:], Op("reshape", (y,), op.output)]
    return replace(graph, ops=ops), replace(quantization, kernels=kernels)
