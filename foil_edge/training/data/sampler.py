"""Which examples are drawn, and how often: crops to train networks on, and windows to embed."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import islice

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from foil_edge.audio.frontend import Floats, FrontEnd, level_db
from foil_edge.training.data.augment import Augmenter
from foil_edge.training.data.mel_cache import BACKGROUND_LABEL, MelCache

NEW_SHARE = 0.35  # however many old domains there are
GENERATED_BACKGROUND = 0.07
COVERED_SHARE, PAIRED_SHARE = 0.25, 0.08
COVER_DB, SECOND_DB = (-24, 0), (-6, 6)  # the added sound's peak, against the crop's
PLAIN_SHARE = 0.5  # at most; the other windows are augmented
ONSET_SHARE, ONSET_FRAMES = 0.35, (64, 160)
BATCH = 16

Example = tuple[Floats, int]


def balanced(labels: NDArray[np.int64], weights: NDArray[np.float64]) -> NDArray[np.float64]:
    """Chances that are the same for every class, and follow `weights` within one."""
    classes = np.unique(labels, return_inverse=True)[1]
    chances = weights / np.bincount(classes, weights)[classes]
    return chances / chances.sum()


class CropSampler:
    """Draws augmented crops. The first cache is the new domain's, and the rest are replay."""

    def __init__(self, caches: Sequence[MelCache], augmenter: Augmenter, frames: int) -> None:
        self._augmenter, self._frames, self.front_end = augmenter, frames, augmenter.front_end
        new = max(NEW_SHARE, 1 / len(caches))
        shares = [new, *[(1 - new) / max(1, len(caches) - 1)] * (len(caches) - 1)]
        self._clips = [(cache, index) for cache in caches for index in range(len(cache))]
        chances = [
            share * balanced(cache.labels, cache.windows_in(frames))
            for share, cache in zip(shares, caches, strict=True)
        ]
        self._cumulative = np.concatenate(chances).cumsum()

    def _example(self, rng: Generator) -> Example:
        if rng.random() < GENERATED_BACKGROUND:
            return self._augmenter.background(self._frames, rng), BACKGROUND_LABEL
        cache, index = self._clips[self._cumulative[:-1].searchsorted(rng.random())]
        return self._augmenter.sound(cache, index, self._frames, rng), cache.clips[index].label

    def draw(self, count: int, rng: Generator) -> tuple[Floats, list[int]]:
        """(count, frames, bands), and their labels."""
        return next(batched((self._example(rng) for _ in range(count)), count))


def overlaid(front_end: FrontEnd, crop: Floats, other: Floats, gain_db: float) -> Floats:
    """Both at once, with the peak of `other` this far over the peak of `crop`."""
    shift_db = level_db(crop).max() - level_db(other).max() + gain_db
    scale = np.float32(10 ** (shift_db / 10))
    return front_end.to_decibels(front_end.to_power(crop) + front_end.to_power(other) * scale)


def among_others(
    sampler: CropSampler, others: CropSampler, share: float, count: int, rng: Generator
) -> tuple[Floats, NDArray[np.int64]]:
    """Crops alone, in pairs and over other sound, and then a `share` of other sound alone.

    Each has two labels, which are the same unless it is a pair: (count, 2).
    """
    own, front_end = count - max(1, round(share * count)), sampler.front_end
    crops, drawn = sampler.draw(own, rng)
    mixed = np.concatenate([crops, others.draw(count - own, rng)[0]])
    labels = np.full((count, 2), BACKGROUND_LABEL)
    labels[:own] = np.array(drawn)[:, None]
    for at, kind in enumerate(rng.random(own)):
        if kind < COVERED_SHARE:
            cover = mixed[rng.integers(own, count)]
            mixed[at] = overlaid(front_end, crops[at], cover, rng.uniform(*COVER_DB))
        elif kind > 1 - PAIRED_SHARE and BACKGROUND_LABEL not in (drawn[at], drawn[at - 1]):
            mixed[at] = overlaid(front_end, crops[at], crops[at - 1], rng.uniform(*SECOND_DB))
            labels[at, 1] = drawn[at - 1]
    return mixed, labels


def sample_windows(
    clips: MelCache, count: int, frames: int, augmenter: Augmenter, rng: Generator
) -> Iterator[Example]:
    """Windows of the clips as they are, and then augmented ones."""
    order = clips.round_robin(frames, rng)
    plain = min(len(order), round(PLAIN_SHARE * count))
    for number, index in enumerate(np.resize(order, count).tolist()):
        if number < plain:
            window = clips.window(index, frames, rng)
        else:
            # While listening, a sound should be known before it has filled the window.
            just_begun = augmenter.strong and rng.random() < ONSET_SHARE
            onset = max(0, frames - int(rng.integers(*ONSET_FRAMES))) if just_begun else 0
            window = augmenter.sound(clips, index, frames, rng, onset)
        yield window, clips.clips[index].label


def background_windows(
    count: int, frames: int, augmenter: Augmenter, rng: Generator
) -> Iterator[Example]:
    for number in range(count):
        make = augmenter.background if number % 2 else augmenter.quiet_room
        yield make(frames, rng), BACKGROUND_LABEL


def batched(examples: Iterable[Example], size: int = BATCH) -> Iterator[tuple[Floats, list[int]]]:
    remaining = iter(examples)
    while batch := list(islice(remaining, size)):
        yield np.stack([window for window, _ in batch]), [label for _, label in batch]
