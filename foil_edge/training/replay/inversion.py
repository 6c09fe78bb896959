"""DeepInversion: log-mels synthesized by gradient descent on the input of a frozen network."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor, nn
from torch.nn import functional as F

from foil_edge.audio.frontend import Floats
from foil_edge.training.data.noise import hiss, smooth_curve
from foil_edge.training.device import device
from foil_edge.training.models.backbone import Backbone, embed_batch

LOUDEST_DB = 50.0
LEARNING_RATE = 0.4
STATISTICS_WEIGHT = 5
ROBUST_FRAMES, ROBUST_STEPS, ROBUST_BATCH = 96, 40, 12


class Coarse(NamedTuple):
    """How fast the coarse scales of an input move, and how finely its envelope is drawn."""

    broad: float
    envelope: float
    envelope_frames: int


EVEN, IMPULSIVE = Coarse(1, 1, 4), Coarse(0.7, 1.6, 2)


def _norms(network: Backbone) -> list[nn.Module]:
    return [m for m in network.modules() if isinstance(m, nn.BatchNorm1d | nn.BatchNorm2d)]


class _Moments(torch.autograd.Function):
    """The mean and mean square over axis 1. Autograd's own gradient takes five passes, not one."""

    @staticmethod
    def forward(context: Any, x: Tensor) -> tuple[Tensor, Tensor]:
        context.save_for_backward(x)
        return x.mean(1), (x * x).mean(1)

    @staticmethod
    def backward(context: Any, *gradients: Tensor) -> Tensor:
        (x,) = context.saved_tensors
        of_mean, of_square = (each[:, None] / x.shape[1] for each in gradients)
        return torch.addcmul(of_mean, x, 2 * of_square)


def observe(network: Backbone, log_mels: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """The embedding, and the mean and variance of every norm's input: each (examples, channels)."""
    means, squares = [], []

    def record(_: nn.Module, inputs: tuple[Tensor]) -> None:
        x = inputs[0].movedim(1, -1).reshape(len(log_mels), -1, inputs[0].shape[1]).float()
        mean, square = _Moments.apply(x)
        means.append(mean)
        squares.append(square)

    hooks = [norm.register_forward_pre_hook(record) for norm in _norms(network)]
    try:
        embedding = embed_batch(network, log_mels)
    finally:
        for hook in hooks:
            hook.remove()
    mean = torch.cat(means, 1)
    return embedding, mean, (torch.cat(squares, 1) - mean.square()).clamp_min(0)


def deviation(variance: Tensor) -> Tensor:
    return (variance + 1e-4).sqrt()


class NormStatistics:
    """The batch norms' own statistics, which also give each channel its unit of distance."""

    def __init__(self, network: Backbone) -> None:
        norms = _norms(network)
        self.mean = torch.cat([norm.get_buffer("running_mean") for norm in norms])
        self.std = deviation(torch.cat([norm.get_buffer("running_var") for norm in norms]))
        self._channels = [len(norm.get_buffer("running_mean")) for norm in norms]

    def loss(self, mean: Tensor, std: Tensor, wanted_mean: Tensor, wanted_std: Tensor) -> Tensor:
        """The L2 distance at each norm, averaged over the norms."""
        errors = ((mean - wanted_mean).square() + (std - wanted_std).square()) / self.std.square()
        distances = [(each.mean(-1) + 1e-6).sqrt() for each in errors.split(self._channels, -1)]
        return STATISTICS_WEIGHT * torch.stack(distances).mean()


def gradient_descent(
    network: Backbone,
    start: Tensor,
    steps: int,
    to_decibels: Callable[[Tensor], Tensor],
    loss: Callable[[Tensor], Tensor],
    pace: Coarse = EVEN,
) -> Tensor:
    """At three scales, so that broad shapes form as quickly as the detail."""
    count, frames, bands = start.shape
    detail = start.to(device(), copy=True).requires_grad_()
    coarse = [
        (0.1 * torch.randn(count, 1, *size)).to(device()).requires_grad_()
        for size in ((frames // 8, bands // 4), (frames // pace.envelope_frames, 1))
    ]
    optimizer = torch.optim.Adam([detail, *coarse], LEARNING_RATE, betas=(0.8, 0.95))
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, steps)

    def log_mels() -> Tensor:
        broad, envelope = (F.interpolate(x, (frames, bands), mode="bilinear")[:, 0] for x in coarse)
        levels_db = to_decibels(0.7 * detail + pace.broad * broad + pace.envelope * envelope)
        return levels_db.clamp(network.front_end.floor_db, LOUDEST_DB)

    for _ in range(steps):
        optimizer.zero_grad()
        loss(log_mels()).backward()
        optimizer.step()
        schedule.step()
    return log_mels().detach().cpu()


def starting_noise(network: Backbone, frames: int, rng: Generator) -> Floats:
    """Noise as the front end sees it, with a standard deviation of about one."""
    return np.log(hiss(network.front_end, frames, rng)) * np.float32(1.5)


def invert_classes(
    network: Backbone, labels: Tensor, frames: int, steps: int, rng: Generator
) -> list[Floats]:
    """An example of each label, as in the paper: (frames, bands) each."""
    stored, labels = NormStatistics(network), labels.to(device())

    def loss(log_mels: Tensor) -> Tensor:
        # The shift keeps a pattern from relying on where the poolings fall.
        embedding, mean, variance = observe(network, log_mels.roll(int(rng.integers(frames)), 1))
        std = deviation(variance.mean(0) + mean.var(0, correction=0))
        distance = stored.loss(mean.mean(0), std, stored.mean, stored.std)
        return F.cross_entropy(network.output(embedding), labels) + distance

    start = torch.from_numpy(np.stack([starting_noise(network, frames, rng) for _ in labels]))
    mean_db, std_db = network.input_statistics()
    made = gradient_descent(network, start, steps, lambda x: mean_db + std_db * x / 4, loss)
    return list(made.numpy())


def _rerecorded(network: Backbone, log_mels: Tensor, rng: Generator) -> Tensor:
    """Shifted, at another level and colour, over a noise floor, and often without the highs."""
    count, frames, bands = log_mels.shape
    hz = network.front_end.band_centres_hz
    colours_db = [smooth_curve(rng, bands, 5, 3) + rng.normal(0, 4) for _ in range(count)]
    gains_db = np.array(colours_db) - 60 * ((hz > 7600) & (rng.random((count, 1)) < 0.6))
    floor = [hiss(network.front_end, frames, rng) * 10 ** rng.uniform(-4.5, -2.5) for _ in gains_db]
    shifted = log_mels.roll((int(rng.integers(frames)), int(rng.integers(-1, 2))), (1, 2))
    power = 10 ** ((shifted + torch.from_numpy(gains_db).to(log_mels)[:, None]) / 10)
    return 10 * torch.log10(power + torch.from_numpy(np.stack(floor)).to(log_mels))


def invert_robustly(network: Backbone, labels: Tensor, rng: Generator) -> list[Floats]:
    """An example of each label that is still heard as that after mixing: (frames, bands) each.

    These make better negatives than those of `invert_classes`, in half the time. They need not
    match the batch norms' statistics. Give it about `ROBUST_BATCH` labels at once.
    """
    labels = labels.to(device())
    hz = torch.from_numpy(network.front_end.band_centres_hz).float().to(device())
    # Left alone, the lowest bands would be far louder than any real sound's.
    usual_db = network.input_statistics()[0] + 8 - 20 * (1 - hz / 300).clamp_min(0)

    def loss(log_mels: Tensor) -> Tensor:
        return F.cross_entropy(network.output(network(_rerecorded(network, log_mels, rng))), labels)

    start = np.stack([starting_noise(network, ROBUST_FRAMES, rng) for _ in labels])
    made = gradient_descent(
        network,
        torch.from_numpy(start),
        ROBUST_STEPS,
        lambda x: usual_db + 4.5 * x,
        loss,
        IMPULSIVE,
    )
    return list(made.numpy())
