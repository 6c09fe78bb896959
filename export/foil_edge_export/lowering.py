"""From torch layers to the op graph."""

from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np
import torch
from torch import Tensor, nn

from foil_edge.audio.frontend import BANDS, Floats
from foil_edge.runtime.timing import COLUMN_FRAMES
from foil_edge.training.models.backbone import FDY_TEMPERATURE, Conv, DynamicConv, Network, Recurrence
from foil_edge_export.graph import BAND, CHANNEL, TIME, Graph, Kernel, Padding, Value
from foil_edge_export.timeline import Step, Timeline, Whole
from foil_edge_export.two_bands import LEAST_WEIGHTS, conv_two_bands, split_kernel

MAX_DITHER = 8
DITHER_BYTES = 1 << 20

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


def _folded_for_two_bands(name: str, layer: Conv) -> tuple[Kernel, ...]:
    return split_kernel(_folded(name, layer))


def _pooling(name: str, channels: int) -> Kernel:
    """XNNPACK takes no 8-bit average pooling, but it does take this."""
    weight = np.full((channels, 2, 2, 1), 0.25, np.float32)
    return Kernel(name, weight, np.zeros(channels, np.float32), depthwise=True, stride=(2, 2))


class Lowering:
    """A network's graphs. They share kernels and grids, so they are quantized alike."""

    def __init__(self, network: Network, split_from: float = LEAST_WEIGHTS) -> None:
        """A convolution over two bands is split in three if it has `split_from` weights."""
        self._network, self._split_from = network, split_from
        self._kernels: dict[str, Any] = {}

    @property
    def streams(self) -> bool:
        return not any(isinstance(layer, DynamicConv) for layer in self._network.layers)

    def whole(self, frames: int, columns: int | None = None) -> Graph:
        """The graph over `frames`, pooled over all of them or over their last `columns`."""
        graph = Graph()
        return self._lower(graph, Whole(graph), frames, columns or frames // COLUMN_FRAMES)

    def step(self, hop_frames: int, columns: int) -> Graph:
        graph = Graph()
        return self._lower(graph, Step(graph, hop_frames), hop_frames, columns)

    def _once(self, name: str, make: Callable[..., T], *parts: object) -> T:
        if name not in self._kernels:
            self._kernels[name] = make(name, *parts)
        return self._kernels[name]

    def _lower(self, graph: Graph, timeline: Timeline, frames: int, columns: int) -> Graph:
        network, last_pool = self._network, self._network.shape.last_pool
        scale, shift = (
            _array(each).reshape(1, 1, BANDS, 1) for each in _affine(network.input_norm)
        )
        x = graph.input("log_mel", (1, frames, BANDS, 1))
        x = graph.quantize(graph.apply("add", graph.apply("mul", x, scale), shift), "input")
        for index, layer in enumerate(list(network.layers)[: -1 if last_pool else None]):
            name = f"layer_{index}"
            if isinstance(layer, DynamicConv):
                x = self._dynamic(graph, timeline, x, name, layer)
            elif isinstance(layer, Conv):
                x, padding = timeline.for_conv(x)
                if x.shape[BAND] == 2 and layer.conv.weight.numel() >= self._split_from:
                    kernels = self._once(name, _folded_for_two_bands, layer)
                    x = conv_two_bands(graph, x, name, kernels, padding)
                else:
                    x = graph.conv(x, self._once(name, _folded, layer), padding)
            else:
                x = graph.conv(timeline.for_pool(x), self._once(name, _pooling, x.shape[CHANNEL]))
        x = timeline.last(x, columns)
        if last_pool:
            x = graph.conv(x, self._once("last_pool", _pooling, x.shape[CHANNEL]))
        if network.recurrence:
            x = graph.apply("dequantize", self._recurrence(graph, x, network.recurrence))
        else:
            x = graph.reduce("mean", graph.apply("dequantize", x), BAND)
        x = graph.apply("add", graph.reduce("max", x, TIME), graph.reduce("mean", x, TIME))
        if network.dense:
            dense = self._once("dense", _kernel, network.dense.weight, network.dense.bias, True)
            x = graph.apply("dequantize", graph.conv(graph.quantize(x, "pooled"), dense))
        graph.outputs.insert(0, x)
        return graph

    def _dynamic(
        self, graph: Graph, timeline: Timeline, x: Value, name: str, layer: DynamicConv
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
        x, padding = timeline.for_conv(x)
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
        gru, columns = dict(layer.gru.named_parameters()), x.shape[TIME]
        from_input = self._once("gru_input", _kernel, gru["weight_ih_l0"], gru["bias_ih_l0"])
        from_hidden = self._once("gru_hidden", _kernel, gru["weight_hh_l0"], gru["bias_hh_l0"])
        size = layer.gru.hidden_size
        inputs = graph.apply("dequantize", graph.conv(graph.reshape(x, columns, 1), from_input))
        gate_inputs = graph.split(graph.slice(inputs, CHANNEL, 0, 2 * size), TIME, columns)
        new_inputs = graph.split(graph.slice(inputs, CHANNEL, 2 * size, 3 * size), TIME, columns)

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


def lower_classifier(matrix: Tensor, gains: Tensor) -> Graph:
    """The (outputs, embeddings) matrix as one integer product, each output times its gain.

    A logit rounded to 8 bits would move a probability by several points. So each row is repeated,
    the copies round at evenly spaced offsets, and their mean has up to three more bits.
    """
    copies = int(np.clip(DITHER_BYTES // matrix.numel(), 2, MAX_DITHER))
    weight = _array(matrix).repeat(copies, axis=0)[:, None, None]
    kernel = Kernel("logits", weight, np.zeros(len(weight), np.float32), dither=copies)
    graph = Graph()
    x = graph.quantize(graph.input("embeddings", (1, 1, 1, matrix.shape[1])), "input")
    x = graph.reshape(graph.apply("dequantize", graph.conv(x, kernel)), 1, len(matrix))
    x = graph.reshape(graph.reduce("mean", x, CHANNEL), 1, 1)
    graph.outputs.append(graph.apply("mul", x, _array(gains).reshape(x.shape)))
    return graph
