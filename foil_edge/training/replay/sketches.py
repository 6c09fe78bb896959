"""Replay that aims at single crops, which is far more varied than the paper's.

The paper aims at the statistics in the batch norms, which average over all that the network saw.
A *sketch* is the same statistics for one crop: averages over time, and its length.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor

from foil_edge.audio.frontend import Floats
from foil_edge.training.data.mel_cache import MelCache
from foil_edge.training.data.sampler import batched
from foil_edge.training.device import device
from foil_edge.training.models.backbone import Backbone
from foil_edge.training.replay.inversion import (
    NormStatistics,
    deviation,
    gradient_descent,
    observe,
    starting_noise,
)

FROM_NOISE = 0.35


@dataclass(frozen=True)
class Sketches:
    labels: Tensor  # (examples,)
    lengths: Tensor  # (examples,): how many of the frames the sound fills
    values: Tensor  # (examples, the bands' statistics, the embedding, the norms' statistics)
    frames: int

    def __getitem__(self, picks: Tensor) -> "Sketches":
        return Sketches(self.labels[picks], self.lengths[picks], self.values[picks], self.frames)


def _centred(excerpt: Floats, frames: int, fill: float) -> Floats:
    margins = (frames - len(excerpt)) // 2, (frames - len(excerpt) + 1) // 2
    return np.pad(excerpt, (margins, (0, 0)), constant_values=fill)


def _masks(lengths: Sequence[int], frames: int) -> Tensor:
    """Where centred sounds are: (examples, frames, 1)."""
    masks = [_centred(np.ones((length, 1), np.float32), frames, 0) for length in lengths]
    return torch.from_numpy(np.stack(masks)).to(device())


def _bands(x: Tensor, heard: Tensor) -> tuple[Tensor, Tensor]:
    """Each band's mean and deviation over the frames that are heard: (examples, 1, bands)."""
    weights = heard / heard.sum(1, keepdim=True)
    mean = (x * weights).sum(1, keepdim=True)
    return mean, deviation(((x - mean).square() * weights).sum(1, keepdim=True))


@torch.no_grad()
def sketch(network: Backbone, excerpts: Sequence[Floats], labels: Tensor, frames: int) -> Sketches:
    values, floor_db = [], network.front_end.floor_db
    for crops, lengths in batched((_centred(x, frames, floor_db), len(x)) for x in excerpts):
        log_mels = torch.from_numpy(crops).to(device())
        embedding, mean, variance = observe(network, log_mels)
        bands = [each[:, 0] for each in _bands(log_mels, _masks(lengths, frames))]
        values.append(torch.cat([*bands, embedding, mean, deviation(variance)], 1).cpu())
    all_lengths = torch.tensor([len(excerpt) for excerpt in excerpts])
    return Sketches(labels, all_lengths, torch.cat(values).half().float(), frames)


def invert_sketches(
    network: Backbone, sketches: Sketches, steps: int, at_hand: MelCache | None, rng: Generator
) -> list[Floats]:
    """An example of each sketch: (its length, bands). `at_hand` is real audio to start from."""
    stored, frames = NormStatistics(network), sketches.frames
    front_end = network.front_end
    sizes = front_end.bands, front_end.bands, network.embedding_size, *[len(stored.mean)] * 2
    band_mean, band_std, wanted, *wanted_statistics = sketches.values.to(device()).split(sizes, 1)
    heard = _masks(sketches.lengths.tolist(), frames)

    def start(label: int, length: int) -> Floats:
        """Noise, or a new clip of the class, as a real texture's fine detail is hard to invent.

        A short sound always starts from noise: it would keep too much of the new clip's shape.
        """
        same = np.flatnonzero(at_hand.labels == label) if at_hand else np.empty(0, int)
        if not at_hand or not len(same) or length < frames or rng.random() < FROM_NOISE:
            return _centred(starting_noise(network, length, rng), frames, 0)
        clip = at_hand.excerpt(rng.choice(same), frames, rng)
        standard = (clip - clip.mean(0)) / (clip.std(0) + 2)
        return 3 * standard[np.arange(length) * len(clip) // length]

    def to_decibels(x: Tensor) -> Tensor:
        mean, std = _bands(x, heard)
        sound = band_mean[:, None] + band_std[:, None] * (x - mean) / std
        return torch.where(heard > 0, sound, front_end.floor_db)

    def loss(log_mels: Tensor) -> Tensor:
        embedding, mean, variance = observe(network, log_mels)
        miss = (embedding - wanted).norm(dim=1) / (wanted.norm(dim=1) + 1e-6)
        return 2 * miss.mean() + stored.loss(mean, deviation(variance), *wanted_statistics)

    starts = np.stack(list(map(start, sketches.labels.tolist(), sketches.lengths.tolist())))
    made = gradient_descent(network, torch.from_numpy(starts), steps, to_decibels, loss)
    return [x[mask[:, 0] > 0].numpy() for x, mask in zip(made, heard.cpu(), strict=True)]
