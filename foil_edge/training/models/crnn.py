"""The second expert's auxiliary network, with plain or frequency dynamic convolutions."""

import torch
from torch import Tensor, nn

from foil_edge.training.models.backbone import Dimensions
from foil_edge.training.models.cnn14 import Conv, ConvNet

FDY_KERNELS = 4
FDY_TEMPERATURE = 31.0


class DynamicConv(Conv):
    """Frequency dynamic convolution: each band mixes several kernels, by the window's mean."""

    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__(inputs, outputs, FDY_KERNELS)
        hidden = max(inputs // 4, FDY_KERNELS)
        self.squeeze = nn.Conv2d(inputs, hidden, (1, 3), padding=(0, 1))
        self.attend = nn.Conv2d(hidden, FDY_KERNELS, 1)

    def forward(self, x: Tensor) -> Tensor:
        logits = self.attend(self.squeeze(x.mean(2, keepdim=True)).relu())
        shares = (logits / FDY_TEMPERATURE).softmax(1).to(logits.dtype).split(1, 1)
        kernels = self.conv(x).chunk(FDY_KERNELS, 1)
        return self.norm(sum(k * share for k, share in zip(kernels, shares, strict=True))).relu_()


class Recurrence(nn.Module):
    """A GRU over time, widened to the size of CNN14's embedding."""

    def __init__(self, inputs: int, hidden: int, outputs: int) -> None:
        super().__init__()
        self.gru = nn.GRU(inputs, hidden, batch_first=True)
        self.widen = nn.Linear(hidden, outputs)

    def forward(self, x: Tensor) -> Tensor:
        with torch.autocast(x.device.type, enabled=False):
            return self.widen(self.gru(x.permute(0, 2, 3, 1).flatten(2))[0]).relu()


class Crnn(ConvNet):
    def __init__(self, dimensions: Dimensions) -> None:
        layers: list[nn.Module] = []
        inputs = 1
        for outputs in (int(dimensions.width) * times for times in (1, 2, 4, 8, 8)):
            conv = DynamicConv if dimensions.architecture == "fdy" and layers else Conv
            layers += [conv(inputs, outputs), nn.AvgPool2d(2)]
            inputs = outputs
        super().__init__(dimensions, layers)
        bands = self.front_end.bands // self.stride_frames  # the poolings are square
        self.recurrence = Recurrence(bands * inputs, inputs, self.embedding_size)

    def sequence(self, x: Tensor) -> Tensor:
        return self.recurrence(x)

    def streamed(self, recording: Tensor, window_frames: int) -> Tensor:
        if self.dimensions.architecture == "fdy":  # it is rerun on the latest window
            return self(recording[:, -window_frames:])
        return super().streamed(recording, window_frames)
