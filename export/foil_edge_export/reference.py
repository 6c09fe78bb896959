"""The op graph run in float, to see the range of each tensor that will be 8-bit."""

from collections.abc import Sequence

import torch
from torch import Tensor
from torch.nn import functional as F

from foil_edge_calibration.ranges import Ranges
from foil_edge_export.graph import BAND, CHANNEL, TIME, Graph, Op, Value


def _conv(op: Op, x: Tensor) -> Tensor:
    kernel, pad = op.kernel, op.padding
    assert kernel is not None
    weight, bias = (torch.from_numpy(each).to(x.dtype) for each in (kernel.weight, kernel.bias))
    x = F.pad(x, (0, 0, pad.bands, pad.bands, pad.before, pad.after)).permute(0, 3, 1, 2)
    groups = len(weight) if kernel.depthwise else 1
    y = F.conv2d(x, weight.permute(0, 3, 1, 2), bias, kernel.stride, groups=groups)
    return (y.relu_() if kernel.relu else y).permute(0, 2, 3, 1)


def _compute(op: Op, x: Tensor, *others: Tensor) -> Tensor:
    match op.type:
        case "conv":
            return _conv(op, x)
        case "slice":
            return x.narrow(op.axis, op.start, op.output.shape[op.axis])
        case "concat":
            return torch.cat([x, *others], op.axis)
        case "reshape" | "quantize" | "dequantize":
            return x.reshape(-1, *op.output.shape[1:])
        case "softmax":
            return x.softmax(CHANNEL)
        case "mean":
            return x.mean(op.axis, keepdim=True)
        case "pool":
            return x.mean((TIME, BAND), keepdim=True)
        case "hard_swish":
            return F.hardswish(x)
        case "max":
            return x.amax(op.axis, keepdim=True)
    return getattr(torch, op.type)(x, *others)


def trace(graph: Graph, inputs: Sequence[Tensor]) -> dict[Value, Tensor]:
    """Every tensor of the graph. The inputs may hold a batch."""
    values = {
        value: tensor.reshape(-1, *value.shape[1:])
        for value, tensor in zip(graph.inputs, inputs, strict=True)
    }
    for op in graph.ops:
        operands = [
            values[x] if x.constant is None else torch.from_numpy(x.constant) for x in op.inputs
        ]
        values[op.output] = _compute(op, *operands)
    return values


def run_float(graph: Graph, inputs: Sequence[Tensor], ranges: Ranges | None = None) -> list[Tensor]:
    values = trace(graph, inputs)
    if ranges is not None:
        for name, value in graph.rounded:
            ranges.observe(name, values[value])
    return [values[output] for output in graph.outputs]
