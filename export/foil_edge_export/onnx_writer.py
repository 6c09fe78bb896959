"""A quantized graph as ONNX, in standard operators.

Activations are unsigned here, with the same scales: ONNX Runtime has no quick signed kernels on
x86. Tensors stay channels-last, and ONNX Runtime removes the transposes around each convolution.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from onnx import NodeProto, TensorProto, ValueInfoProto, helper, numpy_helper

from foil_edge_export.graph import BAND, TIME, Graph, Op, Value
from foil_edge_export.quantization import Quantization
from foil_edge_export.widening import widened

OPSET, IR_VERSION = 17, 8


class _Writer:
    def __init__(self, graph: Graph, quantization: Quantization) -> None:
        self._quantization, self._names = quantization, graph.output_names
        self.nodes: list[NodeProto] = []
        self.constants: dict[str, TensorProto] = {}
        for op in quantization.ops_with_gains(graph):
            self._op(op)

    def _constant(self, name: str, array: NDArray[Any]) -> str:
        if name not in self.constants:
            self.constants[name] = numpy_helper.from_array(np.asarray(array, order="C"), name)
        return name

    def _integers(self, *values: int) -> str:
        return self._constant(f"integers_{'_'.join(map(str, values))}", np.array(values, np.int64))

    def _value(self, value: Value) -> str:
        if value.constant is not None:
            return self._constant(value.name, value.constant)
        return self._names.get(value, value.name)

    def _params(self, value: Value) -> list[str]:
        params = self._quantization.params_of(value)
        return [
            self._constant(f"{value.range_name}_scale", np.array(params.scale, np.float32)),
            self._constant(f"{value.range_name}_zero", np.array(params.zero_point + 128, np.uint8)),
        ]

    def _emit(self, operator: str, inputs: list[str], output: str, **attributes: Any) -> str:
        self.nodes.append(helper.make_node(operator, inputs, [output], **attributes))
        return output

    def _op(self, op: Op) -> None:
        inputs, output = [self._value(x) for x in op.inputs], self._value(op.output)
        match op.type:
            case "conv":
                self._conv(op, inputs[0], output)
            case "slice":
                bounds = (op.start, op.start + op.output.shape[op.axis], op.axis)
                self._emit("Slice", [*inputs, *map(self._integers, bounds)], output)
            case "concat":
                self._emit("Concat", inputs, output, axis=op.axis)
            case "reshape":
                self._emit("Reshape", [*inputs, self._integers(*op.output.shape)], output)
            case "quantize":
                self._emit("QuantizeLinear", inputs + self._params(op.output), output)
            case "dequantize":
                self._emit("DequantizeLinear", inputs + self._params(op.inputs[0]), output)
            case "mean" | "max":
                self._emit(f"Reduce{op.type.title()}", inputs, output, axes=[op.axis])
            case "pool":
                self._emit("ReduceMean", inputs, output, axes=[TIME, BAND])
            case "hard_swish":
                self._emit("HardSwish", inputs, output)
            case "add" if op.output.range_name:  # ONNX Runtime fuses these into an 8-bit sum
                floats = [
                    self._emit("DequantizeLinear", [name, *self._params(x)], f"{output}_{name}")
                    for name, x in zip(inputs, op.inputs, strict=True)
                ]
                total = self._emit("Add", floats, f"{output}_float")
                self._emit("QuantizeLinear", [total, *self._params(op.output)], output)
            case _:
                self._emit(op.type.title(), inputs, output)

    def _conv(self, op: Op, x: str, output: str) -> None:
        kernel, pad = op.kernel, op.padding
        assert kernel is not None
        integer, name = self._quantization.kernels[kernel.name], kernel.name
        inputs = [
            self._emit("Transpose", [x], f"{output}_in", perm=[0, 3, 1, 2]),
            *self._params(op.inputs[0]),
            # Where there is no VNNI, ONNX Runtime rewrites the weights and their zero point in
            # place, so no two nodes may share either.
            self._constant(f"{output}_weight", integer.weight.transpose(0, 3, 1, 2)),
            self._constant(f"{name}_weight_scale", integer.scales),
            self._constant(f"{output}_weight_zero", np.zeros(len(integer.scales), np.int8)),
            *self._params(op.output),
            self._constant(f"{name}_bias", integer.bias),
        ]
        product = self._emit(
            "QLinearConv",
            inputs,
            f"{output}_out",
            group=len(integer.scales) if kernel.depthwise else 1,
            kernel_shape=kernel.weight.shape[1:3],
            pads=[pad.before, pad.bands, pad.after, pad.bands],
            strides=kernel.stride,
        )
        self._emit("Transpose", [product], output, perm=[0, 2, 3, 1])


def _port(name: str, value: Value) -> ValueInfoProto:
    element = TensorProto.UINT8 if value.range_name else TensorProto.FLOAT
    return helper.make_tensor_value_info(name, element, value.shape)


def write_onnx(graph: Graph, quantization: Quantization) -> bytes:
    writer = _Writer(*widened(graph, quantization))
    body = helper.make_graph(
        writer.nodes,
        "main",
        [_port(value.name, value) for value in graph.inputs],
        [_port(name, value) for value, name in graph.output_names.items()],
        list(writer.constants.values()),
    )
    opsets = [helper.make_opsetid("", OPSET)]
    model = helper.make_model(
        body, opset_imports=opsets, ir_version=IR_VERSION, producer_name="foil-edge"
    )
    return model.SerializeToString()
