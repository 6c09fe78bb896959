"""MobileNet's layers as ops.

Squeeze-and-excitation takes a mean over the whole window, so only the layers before the first of
them stream. Their output is kept for a window, and the later layers run on all of it every hop.

The streamed layers pass the log-mel on in a few channels and then take fine differences of it.
Nine tenths of the rounding error would arise there, so each of their channels has its own scale.
"""

import numpy as np
from torch import nn

from foil_edge.training.models.mobilenet import (
    TAPS,
    ConvNorm,
    InvertedResidual,
    MobileNet,
    SqueezeExcitation,
    Tap,
)
from foil_edge_export.graph import CHANNEL, TIME, Graph, Padding, Value
from foil_edge_export.kernels import as_array, folded, geometry, plain
from foil_edge_export.streaming import WholeWindow


class MobileNetLowering:
    streams = True

    def __init__(self, network: MobileNet) -> None:
        self._network = network

    def embedding(self, graph: Graph, mode: WholeWindow, x: Value, window_frames: int) -> Value:
        return _Builder(self._network, graph, mode, window_frames).embedding(x)


class _Builder:
    """Adds the layers to one graph. A tensor stays float or 8-bit until an op needs the other."""

    def __init__(
        self, network: MobileNet, graph: Graph, mode: WholeWindow, window_frames: int
    ) -> None:
        self._network, self._graph, self._mode = network, graph, mode
        self._window_steps, self._per_channel = window_frames, not graph.stock
        self._means: dict[Value, Value] = {}

    def embedding(self, log_mel: Value) -> Value:
        network, graph = self._network, self._graph
        mean, spread = (as_array(each).reshape(1, 1, -1, 1) for each in network.input_statistics())
        x = graph.apply("mul", graph.apply("sub", log_mel, mean), np.reciprocal(spread))
        x, parts = graph.quantize(x, "input"), list[Value]()
        for number, layer in enumerate(network.layers):
            if isinstance(layer, InvertedResidual):
                x, depthwise = self._block(x, f"layer_{number}", layer)
                taps = (tap for tap in TAPS if tap.block == number)
                parts += [self._tap(tap, depthwise if tap.depthwise else x) for tap in taps]
            else:
                x = self._layer(
                    *self._context(x, f"layer_{number}", layer), f"layer_{number}", layer
                )
        x = graph.quantize(self._mean(x), "pooled")
        x = graph.conv(x, plain("dense", network.dense.weight, network.dense.bias))
        return graph.concat([*parts, graph.apply("hard_swish", self._float(x))], CHANNEL)

    def _float(self, x: Value) -> Value:
        return self._graph.apply("dequantize", x) if x.range_name else x

    def _integer(self, x: Value, name: str) -> Value:
        return x if x.range_name else self._graph.quantize(x, self._range(name))

    def _range(self, name: str) -> str:
        if self._per_channel:
            self._graph.per_channel.add(name)
        return name

    def _mean(self, x: Value) -> Value:
        if x not in self._means:
            self._means[x] = self._graph.pool(self._float(x))
        return self._means[x]

    def _tap(self, tap: Tap, x: Value) -> Value:
        graph = self._graph
        if 0 < tap.newest_steps < x.shape[TIME]:
            x = self._mode.last(x, tap.newest_steps)
        if tap.keeps_bands:
            x = graph.reshape(graph.reduce("mean", self._float(x), TIME), 1, 1)
        else:
            x = self._mean(x)
        return graph.apply("mul", x, as_array(self._network.tap_scale(tap).view(1, 1, 1, 1)))

    def _block(self, x: Value, name: str, block: InvertedResidual) -> tuple[Value, Value]:
        """The block's output, and its depthwise layer's."""
        # The state is the block's input: it is narrower than the expansion, and the sum needs it.
        x, padding = self._context(x, name, block.layers[block.depthwise_index])
        graph, y, depthwise = self._graph, x, x
        for index, layer in enumerate(block.layers):
            if index == block.depthwise_index:
                y = depthwise = self._layer(y, padding, f"{name}_{index}", layer)
            else:
                y = self._layer(y, Padding(), f"{name}_{index}", layer)
        if not block.is_residual:
            return y, depthwise
        x = self._mode.last(x, y.shape[TIME])
        if self._per_channel:  # an 8-bit sum takes one scale for each operand
            y = self._integer(graph.apply("add", self._float(x), self._float(y)), name)
        else:
            y = graph.apply("add", x, y, range_name=name)
        return y, depthwise

    def _context(self, x: Value, name: str, layer: nn.Module) -> tuple[Value, Padding]:
        if not isinstance(layer, ConvNorm):
            raise TypeError(f"Export has no lowering for the layer {layer}.")
        self._window_steps = -(-self._window_steps // layer.conv.stride[0])
        return self._mode.context(self._integer(x, f"{name}_input"), *geometry(layer.conv))

    def _layer(self, x: Value, padding: Padding, name: str, layer: nn.Module) -> Value:
        match layer:
            case ConvNorm(activation=nn.ReLU() | nn.Identity()):
                return self._conv(x, padding, name, layer)
            case ConvNorm(activation=nn.Hardswish()):
                # Where a quantization follows, XNNPACK makes one table lookup of the three ops.
                return self._graph.apply(
                    "hard_swish", self._float(self._conv(x, padding, name, layer))
                )
            case SqueezeExcitation():
                return self._squeeze_and_excite(x, name, layer)
        raise TypeError(f"Export has no lowering for the layer {layer}.")

    def _conv(self, x: Value, padding: Padding, name: str, layer: ConvNorm) -> Value:
        x = self._integer(x, f"{name}_input")
        relu = isinstance(layer.activation, nn.ReLU)
        return self._graph.conv(x, folded(self._range(name), layer.conv, layer.norm, relu), padding)

    def _squeeze_and_excite(self, x: Value, name: str, layer: SqueezeExcitation) -> Value:
        graph, squeeze, excite = self._graph, layer.squeeze, layer.excite
        # XNNPACK multiplies floats nearly twice as quickly as 8-bit tensors, conversions included.
        x = self._float(self._mode.last(x, self._window_steps))
        self._mode, self._per_channel = WholeWindow(graph), False
        y = graph.quantize(self._mean(x), f"{name}_mean")
        y = graph.conv(y, plain(f"{name}_squeeze", squeeze.weight, squeeze.bias, relu=True))
        y = graph.conv(y, plain(f"{name}_excite", excite.weight, excite.bias))
        return graph.apply("mul", x, graph.apply("sigmoid", self._float(y)))
