"""A quantized graph as a TFLite flatbuffer, in ops that XNNPACK and TFLite Micro both take."""

from typing import Any

import flatbuffers
import numpy as np
from ai_edge_litert import schema_py_generated as schema
from numpy.typing import NDArray

from foil_edge_export.graph import BAND, TIME, Graph, Kernel, Op, Padding, Shape, Value
from foil_edge_export.quantization import Quantization
from foil_edge_export.widening import widened

_TYPES = {
    "float32": schema.TensorType.FLOAT32,
    "int8": schema.TensorType.INT8,
    "int32": schema.TensorType.INT32,
}
_OPERATORS = {
    "slice": "SLICE", "concat": "CONCATENATION", "sigmoid": "LOGISTIC", "max": "REDUCE_MAX",
    "pool": "MEAN",
}  # fmt: skip
_INT8_VERSIONS = {
    "CONV_2D": 3, "DEPTHWISE_CONV_2D": 3, "PAD": 2, "SLICE": 2, "CONCATENATION": 2, "DEQUANTIZE": 2,
    "ADD": 2,
}  # fmt: skip


class _Writer:
    def __init__(self, graph: Graph, quantization: Quantization | None) -> None:
        self._quantization = quantization
        self._names = {value: value.name for value in graph.inputs} | graph.output_names
        self._indices: dict[Value, int] = {}
        self._kernels: dict[str, list[int]] = {}
        self.codes: list[str] = []
        self.buffers = [schema.BufferT()]  # the first is empty, by convention
        self._tensors, self._operators = list[schema.TensorT](), list[schema.OperatorT]()
        self.subgraph = schema.SubGraphT(
            name="main", tensors=self._tensors, operators=self._operators
        )
        self.subgraph.inputs = [self._value(value) for value in graph.inputs]
        for op in quantization.ops_with_gains(graph) if quantization else graph.ops:
            self._op(op)
        self.subgraph.outputs = [self._value(value) for value in graph.outputs]

    def _tensor(
        self, name: str, shape: Shape, dtype: str, params: Any = None, buffer: int = 0
    ) -> int:
        self._tensors.append(schema.TensorT(list(shape), _TYPES[dtype], buffer, name, params))
        return len(self._tensors) - 1

    def _constant(self, array: NDArray[Any], scales: Any = None, axis: int = 0) -> int:
        self.buffers.append(schema.BufferT(np.ascontiguousarray(array).reshape(-1).view(np.uint8)))
        params = None
        if scales is not None:
            zeros = np.zeros(len(scales), np.int64)
            params = schema.QuantizationParametersT(
                scale=scales, zeroPoint=zeros, quantizedDimension=axis
            )
        buffer = len(self.buffers) - 1
        return self._tensor(f"constant_{buffer}", array.shape, array.dtype.name, params, buffer)

    def _integers(self, values: Any) -> int:
        return self._constant(np.array(values, np.int32))

    def _value(self, value: Value) -> int:
        if value not in self._indices:
            name = self._names.get(value, value.name)
            if value.constant is not None:
                index = self._constant(value.constant)
            elif value.range_name is None or self._quantization is None:
                index = self._tensor(name, value.shape, "float32")
            else:
                params = self._quantization.params_of(value)
                fields = schema.QuantizationParametersT(
                    scale=[params.scale], zeroPoint=[params.zero_point]
                )
                index = self._tensor(name, value.shape, "int8", fields)
            self._indices[value] = index
        return self._indices[value]

    def _emit(self, operator: str, inputs: list[int], output: Value, options: Any = None) -> None:
        if operator not in self.codes:
            self.codes.append(operator)
        entry = schema.OperatorT(self.codes.index(operator), inputs, [self._value(output)])
        if options is not None:
            entry.builtinOptionsType = getattr(schema.BuiltinOptions, type(options).__name__[:-1])
            entry.builtinOptions = options
        self._operators.append(entry)

    def _op(self, op: Op) -> None:
        inputs = [self._value(x) for x in op.inputs]
        options: object = None
        match op.type:
            case "conv":
                return self._conv(op)
            case "quantize" | "dequantize" if self._quantization is None:
                self._indices[op.output] = inputs[0]
                return None
            case "slice":
                start = [op.start * (axis == op.axis) for axis in range(4)]
                inputs += [self._integers(start), self._integers(op.output.shape)]
            case "reshape":
                inputs.append(self._integers(op.output.shape))
            case "mean" | "max" | "pool":
                inputs.append(self._integers([TIME, BAND] if op.type == "pool" else [op.axis]))
                options = schema.ReducerOptionsT(keepDims=True)
            case "concat":
                options = schema.ConcatenationOptionsT(axis=op.axis)
            case "softmax":
                options = schema.SoftmaxOptionsT(beta=1.0)
            case "add" | "sub" | "mul":
                options = getattr(schema, f"{op.type.title()}OptionsT")()
        self._emit(_OPERATORS.get(op.type, op.type.upper()), inputs, op.output, options)

    def _weight_and_bias(self, kernel: Kernel, x: Value) -> list[int]:
        axis = 3 if kernel.depthwise else 0
        if self._quantization is None:
            return [self._constant(kernel.weight.swapaxes(0, axis)), self._constant(kernel.bias)]
        integer = self._quantization.kernels[kernel.name]
        return [
            self._constant(integer.weight.swapaxes(0, axis), integer.scales, axis),
            self._constant(integer.bias, integer.scales * self._quantization.params_of(x).scale),
        ]

    def _conv(self, op: Op) -> None:
        (x,), kernel, pad = op.inputs, op.kernel, op.padding
        assert kernel is not None
        time, bands = (taps // 2 for taps in kernel.weight.shape[1:3])
        same = pad == Padding(time, time, bands) != Padding() and kernel.stride == (1, 1)
        if pad != Padding() and not same:
            sides = np.array([(0, 0), (pad.before, pad.after), (pad.bands, pad.bands), (0, 0)])
            padded = Value(f"{op.output.name}_padded", tuple(x.shape + sides.sum(1)), x.range_name)
            self._emit("PAD", [self._value(x), self._integers(sides)], padded)
            x = padded
        if kernel.name not in self._kernels:
            self._kernels[kernel.name] = self._weight_and_bias(kernel, x)
        depthwise = kernel.depthwise
        options = (
            schema.DepthwiseConv2DOptionsT(depthMultiplier=1)
            if depthwise
            else schema.Conv2DOptionsT()
        )
        options.padding = schema.Padding.SAME if same else schema.Padding.VALID
        options.strideH, options.strideW = kernel.stride
        # An 8-bit ReLU needs no field: its range starts at zero, so the integer range clamps it.
        if kernel.relu and self._quantization is None:
            options.fusedActivationFunction = schema.ActivationFunctionType.RELU
        operator = "DEPTHWISE_CONV_2D" if depthwise else "CONV_2D"
        self._emit(operator, [self._value(x), *self._kernels[kernel.name]], op.output, options)


def write_tflite(graph: Graph, quantization: Quantization | None) -> bytes:
    """Without a quantization, the graph is written in float."""
    writer = _Writer(*widened(graph, quantization)) if quantization else _Writer(graph, None)
    numbers = [getattr(schema.BuiltinOperator, name) for name in writer.codes]
    codes = [
        schema.OperatorCodeT(number, version=_INT8_VERSIONS.get(name, 1), builtinCode=number)
        for name, number in zip(writer.codes, numbers, strict=True)
    ]
    model = schema.ModelT(3, codes, [writer.subgraph], "foil-edge", writer.buffers)
    builder = flatbuffers.Builder(graph.weight_bytes + (1 << 20))
    builder.Finish(model.Pack(builder), file_identifier=b"TFL3")
    return bytes(builder.Output())
