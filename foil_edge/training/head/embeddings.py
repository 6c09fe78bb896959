"""Rows: the embeddings of windows, on which the classifier and the gate are fitted."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import islice

import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor
from torch.nn import functional as F

from foil_edge.audio.frontend import Floats
from foil_edge.console import progress
from foil_edge.training.data.augment import Augmenter
from foil_edge.training.data.mel_cache import BACKGROUND_LABEL, Bank
from foil_edge.training.device import device, seeded
from foil_edge.training.models.backbone import quick_embeddings
from foil_edge.training.run import Member, Run

BATCH = 16
LEAST_ROWS_A_CLASS = 16
PLAIN_SHARE = 0.5  # at most; the other rows are of augmented windows
ONSET_SHARE, ONSET_FRAMES = 0.35, (64, 160)

Example = tuple[Floats, int]


@dataclass(frozen=True)
class Rows:
    parts: dict[str, Tensor]  # network -> (rows, its embedding at length one)
    labels: Tensor

    def of(self, networks: Sequence[str]) -> Tensor:
        return torch.cat([self.parts[name] for name in networks], 1)


def stacked(*parts: Tensor) -> Tensor:
    """Rows under one another. An empty part may have any width."""
    return torch.cat([part for part in parts if len(part)])


def views(
    bank: Bank, count: int, frames: int, augmenter: Augmenter, rng: Generator
) -> Iterator[Example]:
    """Windows of the clips as they are, then as they might have been."""
    order = bank.in_turn(frames, rng)
    plain = min(len(order), round(PLAIN_SHARE * count))
    for number, index in enumerate(np.resize(order, count).tolist()):
        if number < plain:
            window = bank.window(index, frames, rng)
        else:
            # While listening, a sound should be known before it has filled the window.
            just_begun = augmenter.strong and rng.random() < ONSET_SHARE
            wait = max(0, frames - int(rng.integers(*ONSET_FRAMES))) if just_begun else 0
            window = augmenter.sound(bank, index, frames, rng, wait)
        yield window, bank.entries[index].label


def backgrounds(count: int, frames: int, augmenter: Augmenter, rng: Generator) -> Iterator[Example]:
    for number in range(count):
        make = augmenter.background if number % 2 else augmenter.quiet_room
        yield make(frames, rng), BACKGROUND_LABEL


def batched(examples: Iterator[Example]) -> Iterator[tuple[Floats, list[int]]]:
    while batch := list(islice(examples, BATCH)):
        yield np.stack([window for window, _ in batch]), [label for _, label in batch]


@torch.no_grad()
def embed(
    members: Mapping[str, Member], examples: Iterable[Example], count: int, title: str
) -> Rows:
    parts: dict[str, list[Tensor]] = {name: [] for name in members}
    labels: list[int] = []
    for stack, given in batched(progress(examples, title, count)):
        windows = torch.from_numpy(stack).to(device())
        labels += given
        for name, member in members.items():
            parts[name].append(F.normalize(quick_embeddings(member.network, windows)).cpu())
    return Rows({name: torch.cat(each) for name, each in parts.items()}, torch.tensor(labels))


def views_of(
    run: Run, banks: Sequence[Bank], count: int, rng: Generator
) -> tuple[Iterator[Example], int]:
    """About `count` views in all, or more if there are many classes; and how many there are."""
    settings = run.settings
    counts = [
        max(count // len(banks), LEAST_ROWS_A_CLASS * len(set(bank.labels))) for bank in banks
    ]
    examples = (
        example
        for bank, each in zip(banks, counts, strict=True)
        for example in views(
            bank, each, settings.window_frames, Augmenter(settings.augmentation, bank), rng
        )
    )
    return examples, sum(counts)


def rows_of(run: Run, banks: Sequence[Bank], count: int, title: str) -> Rows:
    return embed(run.members, *views_of(run, banks, count, seeded(run.settings.seed, title)), title)
