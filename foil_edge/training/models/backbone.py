"""What training, replay and export need of any network."""

from collections.abc import Iterator
from typing import Literal

import msgspec
import torch
from torch import Tensor, nn

from foil_edge.audio.frontend import FRONT_ENDS, FrontEnd, FrontEndName
from foil_edge.training.device import device, mixed_precision

Architecture = Literal["cnn14", "crnn", "fdy", "mobilenet"]


class Dimensions(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """All that it takes to build a network. They are stored beside its weights."""

    architecture: Architecture = msgspec.field(name="kind")
    width: int | float  # channels of the first block, 64 in the paper; or MobileNet's multiplier
    outputs: int
    last_pool: bool = False  # the DCASE baseline pools after block 6
    dense: bool = False  # PANNs has a layer between the pooling and the output
    multi_label: bool = False  # sigmoids in place of a softmax
    front_end: FrontEndName = "panns"


class Backbone(nn.Module):
    """Log-mels, (batch, frames, bands), to an embedding, with the output layer that trained it."""

    layers: nn.Sequential  # over (batch, channels, time, bands)
    output: nn.Linear
    gains_from_bfloat16 = True  # on a processor

    def __init__(self, dimensions: Dimensions) -> None:
        super().__init__()
        self.dimensions, self.dropout = dimensions, 0.0

    @property
    def front_end(self) -> FrontEnd:
        return FRONT_ENDS[self.dimensions.front_end]

    @property
    def embedding_size(self) -> int:
        return self.output.in_features

    def input_statistics(self) -> tuple[Tensor, Tensor]:
        """The usual mean and standard deviation of each band, in decibels: (bands,) each."""
        raise NotImplementedError

    def streamed(self, recording: Tensor, window_frames: int) -> Tensor:
        """The embedding that a streaming step should give at the end of `recording`."""
        return self(recording[:, -window_frames:])

    def _kernels_and_strides(self) -> Iterator[tuple[int, int]]:
        """Along time, from the first layer to the last."""
        for layer in self.layers.modules():
            if isinstance(layer, nn.Conv2d):
                yield layer.kernel_size[0], layer.stride[0]
            elif isinstance(layer, nn.AvgPool2d):
                assert isinstance(layer.kernel_size, int) and isinstance(layer.stride, int)
                yield layer.kernel_size, layer.stride

    def _geometry(self) -> tuple[int, int]:
        stride_frames = field_frames = 1
        for kernel, stride in self._kernels_and_strides():
            field_frames += (kernel - 1) * stride_frames
            stride_frames *= stride
        return stride_frames, field_frames

    @property
    def stride_frames(self) -> int:
        """From one time step of the last layer to the next."""
        return self._geometry()[0]

    @property
    def stride_s(self) -> float:
        """The shortest hop. A pooling after the last layer is not streamed, and does not count."""
        return (self.stride_frames >> self.dimensions.last_pool) / self.front_end.frames_per_s

    @property
    def receptive_field_frames(self) -> int:
        """Of one time step of the last layer, leaving aside any pooling over the whole input."""
        return self._geometry()[1]


def frozen(network: Backbone) -> Backbone:
    """Ready for use on this process's device."""
    network.to(device(), memory_format=torch.channels_last)  # type: ignore[call-overload]
    return network.eval().requires_grad_(False)


def embed_batch(network: Backbone, log_mels: Tensor) -> Tensor:
    """Computed on the device in mixed precision, and returned in float32, where the input is."""
    with mixed_precision(network.gains_from_bfloat16):
        return network(log_mels.to(device())).float().to(log_mels.device)
