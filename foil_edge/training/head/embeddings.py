"""The embeddings of windows, on which the classifier and the gate are fitted."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field

import torch
from numpy.random import Generator
from torch import Tensor
from torch.nn import functional as F

from foil_edge.console import progress
from foil_edge.training.data.augment import Augmenter, Strength
from foil_edge.training.data.mel_cache import BACKGROUND_LABEL, MelCache
from foil_edge.training.data.sampler import Example, batched, sample_windows
from foil_edge.training.models.backbone import Backbone, embed_batch

LEAST_A_CLASS = 16


@dataclass(frozen=True)
class Embeddings:
    # (windows, each network's embedding at length one, end to end)
    values: Tensor = field(default_factory=lambda: torch.empty(0, 0))
    labels: Tensor = field(default_factory=lambda: torch.empty(0, dtype=torch.int64))

    def __len__(self) -> int:
        return len(self.labels)

    def __getitem__(self, picks: Tensor) -> "Embeddings":
        return Embeddings(self.values[picks], self.labels[picks])

    def __add__(self, other: "Embeddings") -> "Embeddings":
        """Both sets of windows. An empty one may have any width."""
        if not self or not other:
            return self or other
        return Embeddings(
            torch.cat([self.values, other.values]), torch.cat([self.labels, other.labels])
        )

    @property
    def sounds(self) -> "Embeddings":
        return self[self.labels != BACKGROUND_LABEL]

    @property
    def background(self) -> "Embeddings":
        return self[self.labels == BACKGROUND_LABEL]


@torch.no_grad()
def embed(
    networks: Iterable[Backbone], examples: Iterable[Example], count: int, title: str
) -> Embeddings:
    networks, values, labels = list(networks), [], []
    for stack, given in batched(progress(examples, title, count)):
        windows = torch.from_numpy(stack)
        values.append(torch.cat([F.normalize(embed_batch(n, windows)) for n in networks], 1))
        labels += given
    return Embeddings(torch.cat(values), torch.tensor(labels))


def sample_evenly(
    caches: Sequence[MelCache], count: int, frames: int, strength: Strength, rng: Generator
) -> tuple[Iterator[Example], int]:
    """About `count` windows in all, or more if there are many classes; and how many there are."""
    counts = [max(count // len(caches), LEAST_A_CLASS * len(set(c.labels))) for c in caches]
    examples = (
        example
        for cache, each in zip(caches, counts, strict=True)
        for example in sample_windows(
            cache, each, frames, Augmenter(cache.front_end, strength, cache), rng
        )
    )
    return examples, sum(counts)
