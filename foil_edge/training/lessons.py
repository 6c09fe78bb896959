"""Which examples a network sees, and how often."""

from collections.abc import Iterator, Sequence

import numpy as np
import torch
from numpy.random import Generator
from numpy.typing import NDArray
from torch import Tensor

from foil_edge.audio.frontend import Floats
from foil_edge.training.augment import Augmenter
from foil_edge.training.bank import BACKGROUND_LABEL, Bank

NEW_SHARE = 0.35  # however many old domains there are
GENERATED_BACKGROUND = 0.07
LABEL_SMOOTHING = 0.1


def balanced(labels: NDArray[np.int64], weights: NDArray[np.float64]) -> NDArray[np.float64]:
    """Chances that are the same for every class, and follow `weights` within one."""
    classes = np.unique(labels, return_inverse=True)[1]
    chances = weights / np.bincount(classes, weights)[classes]
    return chances / chances.sum()


class Lessons:
    """Draws augmented crops from banks. The first is the new domain, and the rest are replay."""

    def __init__(self, banks: Sequence[Bank], augmenter: Augmenter, frames: int) -> None:
        self._augmenter, self._frames = augmenter, frames
        new = max(NEW_SHARE, 1 / len(banks))
        shares = [new, *[(1 - new) / max(1, len(banks) - 1)] * (len(banks) - 1)]
        self._clips = [(bank, index) for bank in banks for index in range(len(bank))]
        chances = [
            share * balanced(bank.labels, bank.windows_in(frames))
            for share, bank in zip(shares, banks, strict=True)
        ]
        self._cumulative = np.concatenate(chances).cumsum()

    def examples(self, count: int, rng: Generator) -> Iterator[tuple[Floats, int]]:
        for _ in range(count):
            if rng.random() < GENERATED_BACKGROUND:
                yield self._augmenter.background(self._frames, rng), BACKGROUND_LABEL
            else:
                bank, index = self._clips[self._cumulative[:-1].searchsorted(rng.random())]
                yield (
                    self._augmenter.sound(bank, index, self._frames, rng),
                    bank.entries[index].label,
                )

    def labelled(self, outputs: int, count: int, rng: Generator) -> tuple[Tensor, Tensor]:
        crops, labels = zip(*self.examples(count, rng), strict=True)
        targets = torch.full((count, outputs), LABEL_SMOOTHING / outputs)
        targets[torch.arange(count), torch.tensor(labels)] += 1 - LABEL_SMOOTHING
        return torch.from_numpy(np.stack(crops)), targets
