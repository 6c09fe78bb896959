"""DeepInversion: log-mels synthesized by descending on the input of a frozen network.

The paper's replay aims at a class and at the statistics in the batch norms, which average over
everything that the network saw. A *sketch* is the same statistics for one crop: averages over
time, and its length. Replay that aims at sketches is far more varied.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor, nn
from torch.nn import functional as F

from foil_edge.audio.frontend import BANDS, SILENCE_DB, Floats
from foil_edge.console import progress
from foil_edge.training.data.noise import hiss
from foil_edge.training.data.mel_cache import Bank
from foil_edge.training.device import device, seeded
from foil_edge.training.models.backbone import Network, quick_embeddings
from foil_edge.training.distributed import gathered, rank, team_size

BATCH = 32
LOUDEST_DB = 50.0
LEARNING_RATE = 0.4
FROM_HISS = 0.35


@dataclass(frozen=True)
class Sketches:
    labels: Tensor  # (examples,)
    lengths: Tensor  # (examples,): how many of the frames the sound fills
    values: Tensor  # (examples, the bands' means and spreads, the embedding, the norms' likewise)
    frames: int

    def __getitem__(self, picks: Tensor) -> "Sketches":
        return Sketches(self.labels[picks], self.lengths[picks], self.values[picks], self.frames)


def _norms(network: Network) -> list[nn.Module]:
    return [m for m in network.modules() if isinstance(m, nn.BatchNorm1d | nn.BatchNorm2d)]


def _observe(network: Network, log_mels: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """The embedding, and the mean and variance of every norm's input: each (examples, channels)."""
    means, squares = [], []

    def record(_: nn.Module, inputs: tuple[Tensor]) -> None:
        x = inputs[0].movedim(1, -1).reshape(len(log_mels), -1, inputs[0].shape[1]).float()
        means.append(x.mean(1))
        squares.append(x.square().mean(1))

    hooks = [norm.register_forward_pre_hook(record) for norm in _norms(network)]
    try:
        embedding = quick_embeddings(network, log_mels)
    finally:
        for hook in hooks:
            hook.remove()
    mean = torch.cat(means, 1)
    return embedding, mean, (torch.cat(squares, 1) - mean.square()).clamp_min(0)


def _spread(variance: Tensor) -> Tensor:
    return (variance + 1e-4).sqrt()


class _Stored:
    """The batch norms' own statistics, which also give each channel its unit of distance."""

    def __init__(self, network: Network) -> None:
        norms = _norms(network)
        self.mean = torch.cat([norm.get_buffer("running_mean") for norm in norms])
        self.spread = _spread(torch.cat([norm.get_buffer("running_var") for norm in norms]))
        self._channels = [len(norm.get_buffer("running_mean")) for norm in norms]

    def distance(self, mean: Tensor, spread: Tensor, to_mean: Tensor, to_spread: Tensor) -> Tensor:
        """The L2 distance at each norm, averaged over the norms."""
        errors = ((mean - to_mean).square() + (spread - to_spread).square()) / self.spread.square()
        return torch.stack(
            [(each.mean(-1) + 1e-6).sqrt() for each in errors.split(self._channels, -1)]
        ).mean()


def _centred(excerpts: Sequence[Floats], frames: int) -> tuple[Tensor, Tensor]:
    """Sounds amid silence, (examples, frames, bands), and where they are, (..., frames, 1)."""
    log_mels = torch.full((len(excerpts), frames, BANDS), SILENCE_DB)
    heard = torch.zeros(len(excerpts), frames, 1)
    for row, excerpt in enumerate(excerpts):
        span = slice((frames - len(excerpt)) // 2, (frames + len(excerpt)) // 2)
        log_mels[row, span], heard[row, span] = torch.from_numpy(excerpt), 1
    return log_mels.to(device()), heard.to(device())


def _bands(x: Tensor, heard: Tensor) -> tuple[Tensor, Tensor]:
    """Each band's mean and spread over the frames that are heard: (examples, 1, bands)."""
    weights = heard / heard.sum(1, keepdim=True)
    mean = (x * weights).sum(1, keepdim=True)
    return mean, _spread(((x - mean).square() * weights).sum(1, keepdim=True))


@torch.no_grad()
def sketch(network: Network, excerpts: Sequence[Floats], labels: Tensor, frames: int) -> Sketches:
    values = []
    for at in range(0, len(excerpts), BATCH):
        log_mels, heard = _centred(excerpts[at : at + BATCH], frames)
        embedding, mean, variance = _observe(network, log_mels)
        bands = [each[:, 0] for each in _bands(log_mels, heard)]
        values.append(torch.cat([*bands, embedding, mean, _spread(variance)], 1).cpu())
    lengths = torch.tensor([len(excerpt) for excerpt in excerpts])
    return Sketches(labels, lengths, torch.cat(values).half().float(), frames)


def _descend(
    start: Tensor, steps: int, shaped: Callable[[Tensor], Tensor], loss: Callable[[Tensor], Tensor]
) -> Tensor:
    """Descend at three scales, so that broad shapes form as quickly as the detail."""
    count, frames, _ = start.shape
    detail = start.clone().requires_grad_()
    grids = [
        (0.1 * torch.randn(count, 1, *size)).to(device()).requires_grad_()
        for size in ((frames // 8, BANDS // 4), (frames // 4, 1))
    ]
    optimizer = torch.optim.Adam([detail, *grids], LEARNING_RATE, betas=(0.8, 0.95))
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, steps)

    def log_mels() -> Tensor:
        broad, envelope = (
            F.interpolate(grid, (frames, BANDS), mode="bilinear")[:, 0] for grid in grids
        )
        return shaped(0.7 * detail + broad + envelope).clamp(SILENCE_DB, LOUDEST_DB)

    for _ in range(steps):
        optimizer.zero_grad()
        loss(log_mels()).backward()
        optimizer.step()
        schedule.step()
    return log_mels().detach().cpu()


def _hiss(frames: int, rng: Generator) -> Floats:
    """Noise as the front end sees it, at a spread of about one."""
    return np.log(hiss(frames, rng)) * np.float32(1.5)


def _from_classes(
    network: Network, labels: Tensor, frames: int, steps: int, rng: Generator
) -> list[Floats]:
    stored, labels = _Stored(network), labels.to(device()) % network.shape.outputs

    def loss(log_mels: Tensor) -> Tensor:
        # The shift keeps a pattern from relying on where the poolings fall.
        embedding, mean, variance = _observe(network, log_mels.roll(int(rng.integers(frames)), 1))
        spread = _spread(variance.mean(0) + mean.var(0, correction=0))
        distance = stored.distance(mean.mean(0), spread, stored.mean, stored.spread)
        return F.cross_entropy(network.output(embedding), labels) + 5 * distance

    start, _ = _centred([_hiss(frames, rng) for _ in labels], frames)
    centre, spread = stored.mean[:BANDS], stored.spread[:BANDS]
    return list(_descend(start, steps, lambda x: centre + spread * x / 4, loss).numpy())


def _start(label: int, length: int, frames: int, like: Bank | None, rng: Generator) -> Floats:
    """Hiss, or a new clip of the class, as the fine detail of a real texture is hard to invent.

    A short sound always starts from hiss: it would keep too much of the new clip's shape.
    """
    same = np.flatnonzero(like.labels == label) if like else np.empty(0, int)
    if not like or not len(same) or length < frames or rng.random() < FROM_HISS:
        return _hiss(length, rng)
    clip = like.excerpt(rng.choice(same), frames, rng)
    standard = (clip - clip.mean(0)) / (clip.std(0) + 2)
    return 3 * standard[np.arange(length) * len(clip) // length]


def _from_sketches(
    network: Network, aims: Sketches, steps: int, like: Bank | None, rng: Generator
) -> list[Floats]:
    stored = _Stored(network)
    sizes = BANDS, BANDS, network.shape.embedding_size, len(stored.mean), len(stored.mean)
    band_mean, band_spread, to_embedding, to_mean, to_spread = aims.values.to(device()).split(
        sizes, 1
    )
    pairs = zip(aims.labels.tolist(), aims.lengths.tolist(), strict=True)
    start, heard = _centred([_start(*pair, aims.frames, like, rng) for pair in pairs], aims.frames)

    def shaped(x: Tensor) -> Tensor:
        mean, spread = _bands(x, heard)
        sound = band_mean[:, None] + band_spread[:, None] * (x - mean) / spread
        return torch.where(heard > 0, sound, SILENCE_DB)

    def loss(log_mels: Tensor) -> Tensor:
        embedding, mean, variance = _observe(network, log_mels)
        miss = (embedding - to_embedding).norm(dim=1) / (to_embedding.norm(dim=1) + 1e-6)
        return 2 * miss.mean() + 5 * stored.distance(mean, _spread(variance), to_mean, to_spread)

    made = _descend(start * heard, steps, shaped, loss)
    return [x[mask[:, 0] > 0].numpy() for x, mask in zip(made, heard.cpu(), strict=True)]


def synthesize(
    network: Network,
    aims: Sketches | Tensor,
    frames: int,
    steps: int,
    seed: int,
    title: str,
    like: Bank | None = None,
) -> Bank:
    """An example for each sketch, or one of `frames` for each index of the network's outputs."""
    labels = aims.labels if isinstance(aims, Sketches) else aims
    batches = list(enumerate(torch.arange(len(labels)).tensor_split(-(-len(labels) // BATCH))))
    made = []
    for number, picks in progress(batches[rank() :: team_size()], title):
        rng = seeded(seed, title, number)
        if isinstance(aims, Sketches):
            made.append((number, _from_sketches(network, aims[picks], steps, like, rng)))
        else:
            made.append((number, _from_classes(network, aims[picks], frames, steps, rng)))
    examples = (x for _, batch in sorted(gathered(made), key=lambda pair: pair[0]) for x in batch)
    bank, full = Bank(), aims.frames if isinstance(aims, Sketches) else frames
    for example, label in zip(examples, labels.tolist(), strict=True):
        bank.add([example], label, loops=len(example) == full)
    return bank
