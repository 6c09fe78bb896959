"""EfficientAT's MobileNetV3-Large, with time and bands in the order of the other backbones."""

import math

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
        self.is_residual = stride == 1 and inputs == self.outputs

    def forward(self, x: Tensor) -> Tensor:
        return x + self.layers(x) if self.is_residual else self.layers(x)


class MobileNet(Backbone):
    def __init__(self, dimensions: Dimensions) -> None:
        super().__init__(dimensions)
        channels = _channels(16 * dimensions.width)
        self.layers = nn.Sequential(ConvNorm(1, channels, nn.Hardswish(), 3, 2))
        for number in range(len(_BLOCKS)):
            self.layers.append(block := InvertedResidual(channels, number, dimensions.width))
            channels = block.outputs
        self.layers.append(ConvNorm(channels, 6 * channels, nn.Hardswish()))
        self.dense = nn.Linear(6 * channels, _channels(HIDDEN_AT_FULL_WIDTH * dimensions.width))
        self.output = nn.Linear(self.dense.out_features, dimensions.outputs)

    def input_statistics(self) -> tuple[Tensor, Tensor]:
        ones = torch.ones(self.front_end.bands, device=self.output.weight.device)
        return INPUT_MEAN_DB * ones, INPUT_SPREAD_DB * ones

    def forward(self, log_mels: Tensor) -> Tensor:
        x = self.layers((log_mels[..., None].permute(0, 3, 1, 2) - INPUT_MEAN_DB) / INPUT_SPREAD_DB)
        return nn.functional.hardswish(self.dense(x.mean((2, 3))))
