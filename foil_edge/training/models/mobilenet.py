"""EfficientAT's MobileNetV3-Large, with time and bands in the order of the other backbones."""

import math
from typing import NamedTuple

import torch
from torch import Tensor, nn

from foil_edge.training.models.backbone import Backbone, Dimensions

HIDDEN_AT_FULL_WIDTH = 1280
# The makers' input is (ln(power) + 4.5) / 5.
INPUT_MEAN_DB, INPUT_SPREAD_DB = -45 / math.log(10), 50 / math.log(10)

# Kernel, expanded channels, output channels, squeeze-and-excitation and stride, at full width.
_BLOCKS = (
    (3, 16, 16, False, 1), (3, 64, 24, False, 2), (3, 72, 24, False, 1), (5, 72, 40, True, 2),
    (5, 120, 40, True, 1), (5, 120, 40, True, 1), (3, 240, 80, False, 2), (3, 200, 80, False, 1),
    (3, 184, 80, False, 1), (3, 184, 80, False, 1), (3, 480, 112, True, 1), (3, 672, 112, True, 1),
    (5, 672, 160, True, 2), (5, 960, 160, True, 1), (5, 960, 160, True, 1),
)  # fmt: skip
_RELU_BLOCKS = 6  # the later ones use hard-swish


class Tap(NamedTuple):
    """A part of the embedding: the mean of an inner tensor over time, and usually over bands."""

    block: int  # an index of `layers`, which is also the makers' number for it
    gain: float
    depthwise: bool = False  # the depthwise layer's output, in place of the block's
    keeps_bands: bool = False  # then the values are in the order (bands, channels)
    newest_steps: int = 0  # pools only this many of the last time steps; 0 pools all


TAPS = (
    # It tells apart what AudioSet does not, such as spoken words. More gain lets in false events.
    Tap(10, 0.12, keeps_bands=True),
    Tap(12, 0.75, newest_steps=4),  # the newest 0.64 s tell whether a sound is still going on
    Tap(13, 1.25, depthwise=True),  # squeeze-and-excitation takes these means anyway
    Tap(15, 1.25, depthwise=True),
    Tap(15, 0.5, newest_steps=2),
)
_BAND_STRIDE = 16  # of the block that keeps its bands


def _channels(wanted: float) -> int:
    """The nearest multiple of eight, but never a tenth too few."""
    rounded = max(8, int(wanted + 4) // 8 * 8)
    return rounded + 8 * (rounded < 0.9 * wanted)


class ConvNorm(nn.Module):
    def __init__(
        self,
        inputs: int,
        outputs: int,
        activation: nn.Module,
        kernel: int = 1,
        stride: int = 1,
        groups: int = 1,
    ) -> None:
        super().__init__()
        self.conv = nn.Conv2d(inputs, outputs, kernel, stride, kernel // 2, 1, groups, bias=False)
        self.norm = nn.BatchNorm2d(outputs, eps=1e-3, momentum=0.01)
        self.activation = activation

    def forward(self, x: Tensor) -> Tensor:
        return self.activation(self.norm(self.conv(x)))


class SqueezeExcitation(nn.Module):
    def __init__(self, channels: int) -> None:
        super().__init__()
        self.squeeze = nn.Linear(channels, _channels(channels // 4))
        self.excite = nn.Linear(self.squeeze.out_features, channels)

    def forward(self, x: Tensor) -> Tensor:
        return x * self.excite(self.squeeze(x.mean((2, 3))).relu()).sigmoid()[:, :, None, None]


class InvertedResidual(nn.Module):
    def __init__(self, inputs: int, number: int, width: float) -> None:
        super().__init__()
        kernel, expanded, outputs, excites, stride = _BLOCKS[number]
        expanded, self.outputs = _channels(expanded * width), _channels(outputs * width)
        activation = nn.ReLU if number < _RELU_BLOCKS else nn.Hardswish
        self.layers = nn.Sequential(
            *([ConvNorm(inputs, expanded, activation())] if expanded != inputs else []),
            ConvNorm(expanded, expanded, activation(), kernel, stride, expanded),
            *([SqueezeExcitation(expanded)] if excites else []),
            ConvNorm(expanded, self.outputs, nn.Identity()),
        )
        self.depthwise_index = int(expanded != inputs)
        self.is_residual = stride == 1 and inputs == self.outputs

    def forward(self, x: Tensor) -> tuple[Tensor, Tensor]:
        """The block's output, and its depthwise layer's."""
        y = depthwise = x
        for index, layer in enumerate(self.layers):
            y = layer(y)
            if index == self.depthwise_index:
                depthwise = y
        return x + y if self.is_residual else y, depthwise


class MobileNet(Backbone):
    """Its embedding is the `TAPS` in order, then the hidden layer that the makers' output reads."""

    gains_from_bfloat16 = False  # its depthwise layers are slower in it

    def __init__(self, dimensions: Dimensions) -> None:
        super().__init__(dimensions)
        channels = _channels(16 * dimensions.width)
        self.layers = nn.Sequential(ConvNorm(1, channels, nn.Hardswish(), 3, 2))
        for number in range(len(_BLOCKS)):
            self.layers.append(block := InvertedResidual(channels, number, dimensions.width))
            channels = block.outputs
        self.layers.append(ConvNorm(channels, 6 * channels, nn.Hardswish()))
        self.dense = nn.Linear(6 * channels, _channels(HIDDEN_AT_FULL_WIDTH * dimensions.width))
        bands = self.front_end.bands // _BAND_STRIDE
        tapped = sum(self._norm(t).num_features * (bands if t.keeps_bands else 1) for t in TAPS)
        self.output = nn.Linear(tapped + self.dense.out_features, dimensions.outputs)

    def _norm(self, tap: Tap) -> nn.BatchNorm2d:
        block = self.layers[tap.block]
        assert isinstance(block, InvertedResidual)
        layer = block.layers[block.depthwise_index if tap.depthwise else -1]
        assert isinstance(layer, ConvNorm)
        return layer.norm

    def tap_scale(self, tap: Tap) -> Tensor:
        """One number. It gives the parts like magnitudes, so that one 8-bit range suits all."""
        return tap.gain * self._norm(tap).weight.detach().square().mean().rsqrt()

    def _pool(self, tap: Tap, x: Tensor) -> Tensor:
        x = x[:, :, -tap.newest_steps :]
        pooled = x.mean(2).transpose(1, 2).flatten(1) if tap.keeps_bands else x.mean((2, 3))
        return pooled * self.tap_scale(tap)

    def input_statistics(self) -> tuple[Tensor, Tensor]:
        ones = torch.ones(self.front_end.bands, device=self.output.weight.device)
        return INPUT_MEAN_DB * ones, INPUT_SPREAD_DB * ones

    def forward(self, log_mels: Tensor) -> Tensor:
        x = (log_mels[..., None].permute(0, 3, 1, 2) - INPUT_MEAN_DB) / INPUT_SPREAD_DB
        first, *blocks, last = self.layers
        x, parts = first(x), list[Tensor]()
        for number, block in enumerate(blocks, 1):
            x, depthwise = block(x)
            parts += [
                self._pool(t, depthwise if t.depthwise else x) for t in TAPS if t.block == number
            ]
        hidden = nn.functional.hardswish(self.dense(last(x).mean((2, 3))))
        return torch.cat([*parts, hidden], 1)

    def streamed(self, recording: Tensor, window_frames: int) -> Tensor:
        """The layers before the first squeeze-and-excitation see all, and the rest one window."""
        first = next(layer for layer in self.modules() if isinstance(layer, SqueezeExcitation))
        recording = recording[:, recording.shape[1] % self.stride_frames :]

        def last_window(_: nn.Module, inputs: tuple[Tensor]) -> Tensor:
            return inputs[0][:, :, -window_frames * inputs[0].shape[2] // recording.shape[1] :]

        with first.register_forward_pre_hook(last_window):
            return self(recording)
