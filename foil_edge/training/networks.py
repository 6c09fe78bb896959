"""CNN14 and the CRNN. Export reads their layers, so each is described only here."""

from typing import Literal

import msgspec
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from foil_edge.audio.frontend import BANDS
from foil_edge.training.hardware import device, mixed_precision

Kind = Literal["cnn14", "crnn", "fdy"]

FDY_KERNELS = 4
FDY_TEMPERATURE = 31.0


class Shape(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """A network's dimensions, stored beside its weights."""

    kind: Kind
    width: int  # channels of the first block; 64 in the paper
    outputs: int
    last_pool: bool = False  # the DCASE baseline pools after block 6
    dense: bool = False  # PANNs has a layer between the pooling and the output
    multi_label: bool = False  # sigmoids in place of a softmax

    @property
    def embedding_size(self) -> int:
        return 32 * self.width


class Conv(nn.Module):
    """3x3 convolution, batch norm and ReLU over (batch, channels, time, bands)."""

    def __init__(self, inputs: int, outputs: int, kernels: int = 1) -> None:
        super().__init__()
        self.conv = nn.Conv2d(inputs, kernels * outputs, 3, padding=1, bias=False)
        self.norm = nn.BatchNorm2d(outputs)
        nn.init.xavier_uniform_(self.conv.weight)

    def forward(self, x: Tensor) -> Tensor:
        return self.norm(self.conv(x)).relu_()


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
    """A GRU over the columns, widened to the size of CNN14's embedding."""

    def __init__(self, inputs: int, hidden: int, outputs: int) -> None:
        super().__init__()
        self.gru = nn.GRU(inputs, hidden, batch_first=True)
        self.widen = nn.Linear(hidden, outputs)

    def forward(self, x: Tensor) -> Tensor:
        """(batch, channels, time, bands) -> (batch, time, outputs)."""
        with torch.autocast(x.device.type, enabled=False):
            return self.widen(
                self.gru(x.permute(0, 2, 3, 1).flatten(2).to(self.widen.bias))[0]
            ).relu()


def _layers(shape: Shape) -> list[nn.Module]:
    """Both kinds pool five times, so that 32 frames make one column."""
    layers: list[nn.Module] = []
    inputs = 1
    if shape.kind == "cnn14":
        for outputs in (shape.width << block for block in range(6)):
            layers += [Conv(inputs, outputs), Conv(outputs, outputs), nn.AvgPool2d(2)]
            inputs = outputs
        return layers if shape.last_pool else layers[:-1]
    for outputs in (shape.width * times for times in (1, 2, 4, 8, 8)):
        kind = DynamicConv if shape.kind == "fdy" and layers else Conv
        layers += [kind(inputs, outputs), nn.AvgPool2d(2)]
        inputs = outputs
    return layers


class Network(nn.Module):
    """Log-mels (batch, frames, bands) to an embedding, with the output layer that trained it."""

    def __init__(self, shape: Shape, dropout: float = 0.0) -> None:
        super().__init__()
        self.shape, self.dropout = shape, dropout
        size = shape.embedding_size
        self.input_norm = nn.BatchNorm1d(BANDS)
        self.layers = nn.Sequential(*_layers(shape))
        hidden = 8 * shape.width
        self.recurrence = None if shape.kind == "cnn14" else Recurrence(2 * hidden, hidden, size)
        self.dense = nn.Linear(size, size) if shape.dense else None
        self.output = nn.Linear(size, shape.outputs)

    def forward(self, log_mels: Tensor, last_columns: int | None = None) -> Tensor:
        """The embedding of the whole input, or of its `last_columns`: (batch, embedding)."""
        x = self.input_norm(log_mels.flatten(0, 1)).view(*log_mels.shape, 1).permute(0, 3, 1, 2)
        for layer in self.layers:
            x = layer(x)
            if isinstance(layer, nn.AvgPool2d):
                x = F.dropout(x, self.dropout, self.training)
        if last_columns:
            x = x[:, :, -last_columns:]
        x = self.recurrence(x) if self.recurrence else x.to(log_mels.dtype).mean(3).transpose(1, 2)
        embedding = x.amax(1) + x.mean(1)
        return self.dense(embedding).relu().to(log_mels.dtype) if self.dense else embedding


def frozen(network: Network) -> Network:
    """Ready for use on this process's device."""
    network.to(device(), memory_format=torch.channels_last)  # type: ignore[call-overload]
    return network.eval().requires_grad_(False)


def quick_embeddings(network: Network, log_mels: Tensor) -> Tensor:
    """Computed on the device in mixed precision, and returned in float32, where the input is."""
    with mixed_precision():
        return network(log_mels.to(device())).float().to(log_mels.device)
