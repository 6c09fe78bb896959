"""From torch layers to the op graph."""

from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np
import torch
from torch import Tensor, nn

from foil_edge.audio.frontend import Floats
from foil_edge.training.models.backbone import Backbone
from foil_edge.training.models.cnn14 import Cnn14, Conv, ConvNet
from foil_edge.training.models.crnn import FDY_TEMPERATURE, Crnn, DynamicConv, Recurrence
from foil_edge_export.graph import BAND, CHANNEL, TIME, Graph, Kernel, Padding, Value
from foil_edge_export.streaming import Streaming, WholeWindow
from foil_edge_export.two_bands import LEAST_WEIGHTS, conv_two_bands, split_kernel

T = TypeVar("T")


def _array(tensor: Tensor) -> Floats:
    return tensor.detach().to("cpu", torch.float32).contiguous().numpy()


def _affine(norm: nn.BatchNorm1d | nn.BatchNorm2d) -> tuple[Tensor, Tensor]:
    assert norm.running_var is not None and norm.running_mean is not None
    scale = norm.weight / (norm.running_var + norm.eps).sqrt()
    return scale, norm.bias - norm.running_mean * scale


def _kernel(name: str, weight: Tensor, bias: Tensor | None, relu: bool = False) -> Kernel:
    """From torch's layout of a convolution or a matrix."""
    assert bias is not None
    weight = weight.permute(0, 2, 3, 1) if weight.ndim == 4 else weight[:, None, None]
    return Kernel(name, _array(weight), _array(bias), relu=relu)


def _folded(name: str, layer: Conv) -> Kernel:
    """With its batch norm. That folds into each dynamic kernel too, as their shares sum to one."""
    kernels = layer.conv.out_channels // layer.norm.num_features
    scale, shift = (each.repeat(kernels) for each in _affine(layer.norm))
    return _kernel(name, layer.conv.weight * scale[:, None, None, None], shift, relu=kernels == 1)


def _geometry(conv: nn.Conv2d) -> tuple[int, int, int]:
    return conv.kernel_size[0], conv.stride[0], int(conv.padding[0])


def _pooling(name: str, channels: int, size: int, stride: int) -> Kernel:
    """XNNPACK takes no 8-bit average pooling, but it does take this."""
    weight = np.full((channels, size, size, 1), size**-2, np.float32)
    return Kernel(name, weight, np.zeros(channels, np.float32), True, stride=(stride, stride))


class Lowering:
    """A network's graphs. They share kernels and ranges, so they are quantized alike."""

    def __init__(self, network: Backbone, split_from: float = LEAST_WEIGHTS) -> None:
        """A convolution over two bands is split in three if it has `split_from` weights."""
        self._network, self._split_from = network, split_from
        self._kernels: dict[str, Any] = {}

    @property
    def streams(self) -> bool:
        return not any(isinstance(layer, DynamicConv) for layer in self._network.layers)

    def whole(self, frames: int, window_frames: int | None = None) -> Graph:
        """The graph over `frames`, pooled over all of them or over the last `window_frames`."""
        graph = Graph()
        return self._lower(graph, WholeWindow(graph), frames, window_frames or frames)

    def step(self, hop_frames: int, window_frames: int) -> Graph:
        graph = Graph()
        return self._lower(graph, Streaming(graph, hop_frames), hop_frames, window_frames)

    def _once(self, name: str, make: Callable[..., T], *parts: object) -> T:
        if name not in self._kernels:
            self._kernels[name] = make(name, *parts)
        return self._kernels[name]

    def _lower(self, graph: Graph, mode: WholeWindow, frames: int, window_frames: int) -> Graph:
        network, last_pool = self._network, self._network.dimensions.last_pool
        if not isinstance(network, ConvNet):
            raise TypeError(f"Export has no lowering for the backbone {type(network).__name__}.")
        scale, shift = (_array(each).reshape(1, 1, -1, 1) for each in _affine(network.input_norm))
        x = graph.input("log_mel", (1, frames, network.front_end.bands, 1))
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
            dense = self._once("dense", _kernel, network.dense.weight, network.dense.bias, True)
            x = graph.apply("dequantize", graph.conv(graph.quantize(x, "pooled"), dense))
        graph.outputs.insert(0, x)
        return graph

    def _layer(self, graph: Graph, mode: WholeWindow, x: Value, name: str, layer: object) -> Value:
        match layer:
            case DynamicConv():
                return self._dynamic(graph, mode, x, name, layer)
            case Conv():
                x, padding = mode.context(x, *_geometry(layer.conv))
                kernel = self._once(name, _folded, layer)
                if x.shape[BAND] != 2 or kernel.weight.size < self._split_from:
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
            f"{name}_squeeze", _kernel, layer.squeeze.weight, layer.squeeze.bias, True
        )
        assert layer.attend.bias is not None
        attend = self._once(
            f"{name}_attend",
            _kernel,
            layer.attend.weight / FDY_TEMPERATURE,
            layer.attend.bias / FDY_TEMPERATURE,
        )
        mean = graph.quantize(
            graph.reduce("mean", graph.apply("dequantize", x), TIME), f"{name}_mean"
        )
        logits = graph.conv(graph.conv(mean, squeeze, Padding(bands=1)), attend)
        shares = graph.apply("softmax", graph.apply("dequantize", logits))
        x, padding = mode.context(x, *_geometry(layer.conv))
        x = graph.apply("dequantize", graph.conv(x, self._once(name, _folded, layer), padding))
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
        from_input = self._once("gru_input", _kernel, gru["weight_ih_l0"], gru["bias_ih_l0"])
        from_hidden = self._once("gru_hidden", _kernel, gru["weight_hh_l0"], gru["bias_hh_l0"])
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
        widen = self._once("gru_widen", _kernel, layer.widen.weight, layer.widen.bias, True)
        return graph.conv(graph.concat(states, TIME), widen)
