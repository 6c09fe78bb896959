"""The small op graph that a network is lowered to, and that both writers read.

Every tensor is (1, time, bands, channels). Convolution is the only product: matrix products are
1x1 convolutions, and pooling is a depthwise one.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Literal

from foil_edge.audio.frontend import Floats

TIME, BAND, CHANNEL = 1, 2, 3

Shape = tuple[int, ...]
OpType = Literal[
    "conv", "slice", "concat", "reshape", "quantize", "dequantize",
    "add", "sub", "mul", "relu", "hard_swish", "sigmoid", "tanh", "softmax", "mean", "max", "pool",
]  # fmt: skip


@dataclass(frozen=True, eq=False)
class Value:
    name: str
    shape: Shape
    range_name: str | None = None  # 8-bit tensors of one name share a scale; None is float
    constant: Floats | None = None


@dataclass(frozen=True, eq=False)
class Kernel:
    name: str  # also that of its output's range
    weight: Floats  # (outputs, time, bands, inputs); a depthwise one has one input
    bias: Floats
    depthwise: bool = False
    relu: bool = False
    stride: tuple[int, int] = (1, 1)
    dither: int = 1  # this many neighbouring outputs are copies that round at different points


@dataclass(frozen=True)
class Padding:
    before: int = 0  # in time
    after: int = 0
    bands: int = 0  # on each side


@dataclass(frozen=True)
class Op:
    type: OpType
    inputs: tuple[Value, ...]
    output: Value
    axis: int = 0
    start: int = 0
    kernel: Kernel | None = None
    padding: Padding = Padding()


def _resized(shape: Shape, axis: int, size: int) -> Shape:
    return (*shape[:axis], size, *shape[axis + 1 :])


@dataclass
class Graph:
    """Inputs and outputs are the data, then the state in matching order."""

    inputs: list[Value] = field(default_factory=list)
    outputs: list[Value] = field(default_factory=list)
    ops: list[Op] = field(default_factory=list)
    stock: bool = False  # every layer stays as a converter would leave it, to compare with
    per_channel: set[str] = field(default_factory=set)  # ranges that may scale each channel apart

    @property
    def output_names(self) -> dict[Value, str]:
        names = ["output", *(f"next_{state.name}" for state in self.inputs[1:])]
        return dict(zip(self.outputs, names, strict=True))

    @property
    def rounded(self) -> list[tuple[str, Value]]:
        """The 8-bit tensors that are computed, and not just moved, with their ranges' names."""
        computed = (op.output for op in self.ops if op.type not in ("slice", "concat", "reshape"))
        return [(value.range_name, value) for value in computed if value.range_name]

    @property
    def macs(self) -> int:
        return sum(
            op.kernel.weight.size * math.prod(op.output.shape[:3]) for op in self.ops if op.kernel
        )

    @property
    def weight_bytes(self) -> int:
        return sum(kernel.weight.size for kernel in {op.kernel for op in self.ops if op.kernel})

    def input(self, name: str, shape: Shape, range_name: str | None = None) -> Value:
        self.inputs.append(Value(name, shape, range_name))
        return self.inputs[-1]

    def _value(self, op_type: OpType, shape: Shape, range_name: str | None) -> Value:
        return Value(f"{op_type}_{len(self.ops)}", shape, range_name)

    def _append(self, op: Op) -> Value:
        self.ops.append(op)
        return op.output

    def conv(self, x: Value, kernel: Kernel, padding: Padding = Padding()) -> Value:
        outputs, taps_time, taps_bands, _ = kernel.weight.shape
        time = (x.shape[TIME] + padding.before + padding.after - taps_time) // kernel.stride[0] + 1
        bands = (x.shape[BAND] + 2 * padding.bands - taps_bands) // kernel.stride[1] + 1
        output = self._value("conv", (1, time, bands, outputs), kernel.name)
        return self._append(Op("conv", (x,), output, kernel=kernel, padding=padding))

    def slice(self, x: Value, axis: int, start: int, stop: int) -> Value:
        if stop - start == x.shape[axis]:
            return x
        output = self._value("slice", _resized(x.shape, axis, stop - start), x.range_name)
        return self._append(Op("slice", (x,), output, axis, start))

    def split(self, x: Value, axis: int, parts: int) -> list[Value]:
        size = x.shape[axis] // parts
        return [self.slice(x, axis, at, at + size) for at in range(0, x.shape[axis], size)]

    def concat(self, parts: Sequence[Value], axis: int) -> Value:
        if len(parts) == 1:
            return parts[0]
        if len(parts) > 4:  # TFLite Micro takes ten, and older XNNPACK four
            groups = [self.concat(parts[at : at + 4], axis) for at in range(0, len(parts), 4)]
            return self.concat(groups, axis)
        shape = _resized(parts[0].shape, axis, sum(part.shape[axis] for part in parts))
        return self._append(
            Op("concat", tuple(parts), self._value("concat", shape, parts[0].range_name), axis)
        )

    def reshape(self, x: Value, time: int, bands: int) -> Value:
        shape = (1, time, bands, math.prod(x.shape) // (time * bands))
        if shape == x.shape:
            return x
        return self._append(Op("reshape", (x,), self._value("reshape", shape, x.range_name)))

    def quantize(self, x: Value, range_name: str) -> Value:
        return self._append(Op("quantize", (x,), self._value("quantize", x.shape, range_name)))

    def reduce(self, op_type: Literal["mean", "max"], x: Value, axis: int) -> Value:
        if x.shape[axis] == 1:
            return x
        return self._append(
            Op(op_type, (x,), self._value(op_type, _resized(x.shape, axis, 1), None), axis)
        )

    def pool(self, x: Value) -> Value:
        """The mean over time and bands."""
        output = self._value("pool", (1, 1, 1, x.shape[CHANNEL]), None)
        return self._append(Op("pool", (x,), output))

    def apply(
        self, op_type: OpType, *operands: Value | Floats, range_name: str | None = None
    ) -> Value:
        """An op whose result has its operands' broadcast shape. Softmax is over channels."""
        inputs = tuple(
            x if isinstance(x, Value) else Value(f"constant_{len(self.ops)}", x.shape, constant=x)
            for x in operands
        )
        shape = tuple(map(max, zip(*(x.shape for x in inputs), strict=True)))
        return self._append(Op(op_type, inputs, self._value(op_type, shape, range_name)))
