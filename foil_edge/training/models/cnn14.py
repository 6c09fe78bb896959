"""CNN14, as PANNs and the DCASE baseline have it."""

from torch import Tensor, nn
from torch.nn import functional as F

from foil_edge.training.models.backbone import Backbone, Dimensions

EMBEDDING_PER_WIDTH = 32


class Conv(nn.Module):
    """3x3 convolution, batch norm and ReLU over (batch, channels, time, bands)."""

    def __init__(self, inputs: int, outputs: int, kernels: int = 1) -> None:
        super().__init__()
        self.conv = nn.Conv2d(inputs, kernels * outputs, 3, padding=1, bias=False)
        self.norm = nn.BatchNorm2d(outputs)
        nn.init.xavier_uniform_(self.conv.weight)

    def forward(self, x: Tensor) -> Tensor:
        return self.norm(self.conv(x)).relu_()


class ConvNet(Backbone):
    """A batch norm over the bands, `layers`, and then the maximum plus the mean over time."""

    def __init__(self, dimensions: Dimensions, layers: list[nn.Module]) -> None:
        super().__init__(dimensions)
        self.input_norm = nn.BatchNorm1d(self.front_end.bands)
        self.layers = nn.Sequential(*layers)
        self.output = nn.Linear(EMBEDDING_PER_WIDTH * int(dimensions.width), dimensions.outputs)

    def input_statistics(self) -> tuple[Tensor, Tensor]:
        norm = self.input_norm
        return norm.get_buffer("running_mean"), norm.get_buffer("running_var").sqrt()

    def sequence(self, x: Tensor) -> Tensor:
        """(batch, channels, time, bands) -> (batch, time, embedding)."""
        raise NotImplementedError

    def forward(self, log_mels: Tensor, last_steps: int | None = None) -> Tensor:
        """The embedding of the whole input, or of the last layer's `last_steps` in time."""
        x = self.input_norm(log_mels.flatten(0, 1)).view(*log_mels.shape, 1).permute(0, 3, 1, 2)
        for layer in self.layers:
            x = layer(x)
            if isinstance(layer, nn.AvgPool2d):
                x = F.dropout(x, self.dropout, self.training)
        x = self.sequence(x[:, :, -(last_steps or 0) :].to(log_mels.dtype))
        return x.amax(1) + x.mean(1)

    def streamed(self, recording: Tensor, window_frames: int) -> Tensor:
        stride = self.stride_frames
        return self(recording[:, recording.shape[1] % stride :], window_frames // stride)


class Cnn14(ConvNet):
    def __init__(self, dimensions: Dimensions) -> None:
        layers: list[nn.Module] = []
        inputs = 1
        for outputs in (int(dimensions.width) << block for block in range(6)):
            layers += [Conv(inputs, outputs), Conv(outputs, outputs), nn.AvgPool2d(2)]
            inputs = outputs
        super().__init__(dimensions, layers if dimensions.last_pool else layers[:-1])
        self.dense = nn.Linear(inputs, inputs) if dimensions.dense else None

    def sequence(self, x: Tensor) -> Tensor:
        return x.mean(3).transpose(1, 2)

    def forward(self, log_mels: Tensor, last_steps: int | None = None) -> Tensor:
        pooled = super().forward(log_mels, last_steps)
        return self.dense(pooled).relu().to(log_mels.dtype) if self.dense else pooled
