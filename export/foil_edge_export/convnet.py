"""The layers of CNN14 and of the CRNNs as ops."""

from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np
from torch import nn

from foil_edge.audio.frontend import Floats
from foil_edge.training.models.cnn14 import Cnn14, Conv, ConvNet
from foil_edge.training.models.crnn import FDY_TEMPERATURE, Crnn, DynamicConv, Recurrence
from foil_edge_export.graph import BAND, CHANNEL, TIME, Graph, Kernel, Padding, Value
from foil_edge_export.kernels import affine, as_array, folded, geometry, plain
from foil_edge_export.streaming import WholeWindow
from foil_edge_export.two_bands import LEAST_WEIGHTS, conv_two_bands, split_kernel

T = TypeVar("T")


def _pooling(name: str, channels: int, size: int, stride: int) -> Kernel:
    """XNNPACK takes no 8-bit average pooling, but it does take this."""
    weight = np.full((channels, size, size, 1), size**-2, np.float32)
    return Kernel(name, weight, np.zeros(channels, np.float32), True, stride=(stride, stride))


class ConvNetLowering:
    def __init__(self, network: ConvNet) -> None:
        self._network = network
        self._kernels: dict[str, Any] = {}

    @property
    def streams(self) -> bool:
        return not any(isinstance(layer, DynamicConv) for layer in self._network.layers)

    def _once(self, name: str, make: Callable[..., T], *parts: object) -> T:
        if name not in self._kernels:
            self._kernels[name] = make(name, *parts)
        return self._kernels[name]

    def embedding(self, graph: Graph, mode: WholeWindow, x: Value, window_frames: int) -> Value:
        network, last_pool = self._network, self._network.dimensions.last_pool
        scale, shift = (as_array(each).reshape(1, 1, -1, 1) for each in affine(network.input_norm))
        x = graph.quantize(graph.apply("add", graph.apply("mul", x, scale), shift), "input")
        for index, layer in enumerate(list(network.layers)[: -1 if last_pool else None]):
            x = self._layer(graph, mode, x, f"layer_{index}", layer)
        # A last pooling is left out of the stream, so that a hop may be half of its stride.
        x = mode.last(x, window_frames // (network.stride_frames >> last_pool))
        if last_pool:
            x = self._layer(graph, WholeWindow(graph), x, "last_pool", network.layers[-1])
        if isinstance(network, Crnn):
            x = graph.apply("dequantize", self._recurrence(graph, x, network.recurrence))
        else:
            x = graph.reduce("mean", graph.apply("dequantize", x), BAND)
        x = graph.apply("add", graph.reduce("max", x, TIME), graph.reduce("mean", x, TIME))
        if isinstance(network, Cnn14) and network.dense:
            dense = self._once("dense", plain, network.dense.weight, network.dense.bias, True)
            x = graph.apply("dequantize", graph.conv(graph.quantize(x, "pooled"), dense))
        return x

    def _layer(self, graph: Graph, mode: WholeWindow, x: Value, name: str, layer: object) -> Value:
        match layer:
            case DynamicConv():
                return self._dynamic(graph, mode, x, name, layer)
            case Conv():
                x, padding = mode.context(x, *geometry(layer.conv))
                kernel = self._once(name, folded, layer.conv, layer.norm, True)
                if graph.stock or x.shape[BAND] != 2 or kernel.weight.size < LEAST_WEIGHTS:
                    return graph.conv(x, kernel, padding)
                kernels = self._once(f"{name}_split", lambda _: split_kernel(kernel))
                return conv_two_bands(graph, x, name, kernels, padding)
            case nn.AvgPool2d(kernel_size=int(size), stride=int(stride), padding=0):
                x, _ = mode.context(x, size, stride, 0)
                return graph.conv(x, self._once(name, _pooling, x.shape[CHANNEL], size, stride))
        raise TypeError(f"Export has no lowering for the layer {layer}.")

    def _dynamic(
        self, graph: Graph, mode: WholeWindow, x: Value, name: str, layer: DynamicConv
    ) -> Value:
        squeeze = self._once(
            f"{name}_squeeze", plain, layer.squeeze.weight, layer.squeeze.bias, True
        )
        assert layer.attend.bias is not None
        attend = self._once(
            f"{name}_attend",
            plain,
            layer.attend.weight / FDY_TEMPERATURE,
            layer.attend.bias / FDY_TEMPERATURE,
        )
        mean = graph.quantize(
            graph.reduce("mean", graph.apply("dequantize", x), TIME), f"{name}_mean"
        )
        logits = graph.conv(graph.conv(mean, squeeze, Padding(bands=1)), attend)
        shares = graph.apply("softmax", graph.apply("dequantize", logits))
        x, padding = mode.context(x, *geometry(layer.conv))
        kernel = self._once(name, folded, layer.conv, layer.norm, False)
        x = graph.apply("dequantize", graph.conv(x, kernel, padding))
        count = shares.shape[CHANNEL]
        pairs = zip(
            graph.split(x, CHANNEL, count), graph.split(shares, CHANNEL, count), strict=True
        )
        total, *others = (graph.apply("mul", *pair) for pair in pairs)
        for other in others:
            total = graph.apply("add", total, other)
        return graph.quantize(graph.apply("relu", total), f"{name}_mixed")

    def _recurrence(self, graph: Graph, x: Value, layer: Recurrence) -> Value:
        """The GRU, unrolled. Its products are integer and its gates are float."""
        gru, steps = dict(layer.gru.named_parameters()), x.shape[TIME]
        from_input = self._once("gru_input", plain, gru["weight_ih_l0"], gru["bias_ih_l0"])
        from_hidden = self._once("gru_hidden", plain, gru["weight_hh_l0"], gru["bias_hh_l0"])
        size = layer.gru.hidden_size
        inputs = graph.apply("dequantize", graph.conv(graph.reshape(x, steps, 1), from_input))
        gate_inputs = graph.split(graph.slice(inputs, CHANNEL, 0, 2 * size), TIME, steps)
        new_inputs = graph.split(graph.slice(inputs, CHANNEL, 2 * size, 3 * size), TIME, steps)

        # The first state is zero, so its product is the bias.
        hidden: Value | Floats = np.zeros((1, 1, 1, size), np.float32)
        gate_hidden: Value | Floats = from_hidden.bias[: 2 * size].reshape(1, 1, 1, -1)
        new_hidden: Value | Floats = from_hidden.bias[2 * size :].reshape(1, 1, 1, -1)
        states: list[Value] = []
        for gate_input, new_input in zip(gate_inputs, new_inputs, strict=True):
            if states:
                product = graph.apply("dequantize", graph.conv(states[-1], from_hidden))
                gate_hidden = graph.slice(product, CHANNEL, 0, 2 * size)
                new_hidden = graph.slice(product, CHANNEL, 2 * size, 3 * size)
            gates = graph.apply("sigmoid", graph.apply("add", gate_input, gate_hidden))
            reset, update = graph.split(gates, CHANNEL, 2)
            new = graph.apply(
                "tanh", graph.apply("add", new_input, graph.apply("mul", reset, new_hidden))
            )
            hidden = graph.apply(
                "sub", new, graph.apply("mul", update, graph.apply("sub", new, hidden))
            )
            states.append(graph.quantize(hidden, "gru_state"))
        widen = self._once("gru_widen", plain, layer.widen.weight, layer.widen.bias, True)
        return graph.conv(graph.concat(states, TIME), widen)
