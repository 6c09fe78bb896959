"""The stored examples that detectors are fitted to. They stand in for audio that is gone."""

import math
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from itertools import chain, islice
from typing import Any

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from foil_edge.audio.frontend import Floats, FrontEnd, level_db
from foil_edge.runtime.pooling import clip_embedding, clip_windows
from foil_edge.training.data.mel_cache import BACKGROUND_LABEL, CachedClip, MelCache
from foil_edge.training.data.mixing import Mixer, Mixture
from foil_edge.training.data.synthesis import music, speech, synthesize

Embed = Callable[[Floats], Floats]  # (n, frames, bands) -> (n, size), each of length one

NOTHING = BACKGROUND_LABEL  # fills the places for labels that an example does not use
WINDOWS_A_CLIP, LEAST_WINDOWS_A_CLASS, MOST_WINDOWS = 24, 300, 20_000
NEGATIVES, GENERATED = 5000, 600
SYNTHESIZED = 130  # examples of speech beside a base's replay, and as many of music
VALIDATION_STRIDE = 4  # every fourth replayed class or background clip is for validation
PIECE_S, MOST_PIECES = 10.5, 16
_BATCH = 16


def _rows(rows: Sequence[Sequence[int]] = ()) -> NDArray[np.int16]:
    """Classes, padded to the longest row."""
    width = max(map(len, rows), default=0)
    padded = [[*row, *[NOTHING] * (width - len(row))] for row in rows]
    return np.array(padded, np.int16).reshape(len(rows), width)


def _joined(arrays: Sequence[NDArray[Any]]) -> NDArray[Any]:
    if len(widths := {array.shape[1:] for array in arrays}) > 1:
        pads = (((0, 0), (0, max(widths)[0] - array.shape[1])) for array in arrays)
        arrays = [np.pad(a, p, constant_values=NOTHING) for a, p in zip(arrays, pads, strict=True)]
    return np.concatenate(arrays)


@dataclass(frozen=True)
class Examples:
    """Embedded windows. Each holds at most two classes and two replayed classes."""

    embeddings: NDArray[np.float16]  # (n, size)
    labels: NDArray[np.int16]  # (n, 2)
    clips: NDArray[np.int32]  # (n, 2): which of the run's clips these are
    ages_s: NDArray[np.float16]  # (n, 2): how long ago each class was last audible
    replayed: NDArray[np.int16]  # (n, 2): labels in the replay's cache, the main one first
    validation: NDArray[np.bool_]  # (n,)
    whole: NDArray[np.bool_]  # (n,): a clip as `classify` sees it, and not a mixture
    # These two are (n, any number) of classes.
    others: NDArray[np.int16] = field(default_factory=_rows)  # may be heard in it as well
    absent: NDArray[np.int16] = field(default_factory=_rows)  # if any, it is against these alone

    def __post_init__(self) -> None:
        for name in "others", "absent":
            if not getattr(self, name).shape[1]:
                object.__setattr__(self, name, np.empty((len(self), 0), np.int16))

    def __len__(self) -> int:
        return len(self.embeddings)

    def arrays(self) -> dict[str, NDArray[Any]]:
        """To store. `Examples(**arrays)` reads them back."""
        return {each.name: getattr(self, each.name) for each in fields(self)}

    def subset(self, which: NDArray[Any]) -> "Examples":
        return Examples(**{name: array[which] for name, array in self.arrays().items()})

    def relabelled(self, indices: NDArray[Any]) -> "Examples":
        """With each class's new index, which may be negative. The last of them is for NOTHING."""
        indices = indices.astype(np.int16)
        others, absent = (np.maximum(indices[x], NOTHING) for x in (self.others, self.absent))
        new = replace(self, labels=indices[self.labels], others=others, absent=absent)
        # A hard negative whose classes are all gone must not count against the rest.
        return new.subset((absent != NOTHING).any(axis=1) == (self.absent != NOTHING).any(axis=1))

    def of_clips(self, classes: Mapping[int, Sequence[int]]) -> NDArray[np.int16]:
        """For `others` or `absent`: the `classes` of each window's clips, by the clips' numbers."""
        pairs = self.clips.tolist() if any(classes.values()) else []
        return _rows([[*classes.get(a, ()), *classes.get(b, ())] for a, b in pairs])

    def may_hold(self, label: int) -> NDArray[np.bool_]:
        """Where this class may be heard though it is not among the labels: (n,)."""
        is_hard, is_against = (self.absent != NOTHING).any(axis=1), self.absent == label
        return (self.others == label).any(axis=1) | (is_hard & ~is_against.any(axis=1))

    @staticmethod
    def concatenate(parts: Sequence["Examples"]) -> "Examples":
        arrays = [part.arrays() for part in parts]
        return Examples(**{name: _joined([a[name] for a in arrays]) for name in arrays[0]})


def _pair(values: Iterable[float]) -> list[float]:
    return [*values, NOTHING, NOTHING][:2]


def _embedded(
    mixtures: Iterable[Mixture], embed: Embed, validation: bool, numbers: Sequence[int] = ()
) -> list[Examples]:
    """`numbers` are those of the mixed clips in the run."""
    remaining, parts = iter(mixtures), []
    while batch := list(islice(remaining, _BATCH)):
        part = Examples(
            embed(np.stack([mixture.log_mels for mixture in batch])).astype(np.float16),
            np.array([_pair(sound.label for sound in m.sounds) for m in batch], np.int16),
            np.array([_pair(numbers[sound.clip] for sound in m.sounds) for m in batch], np.int32),
            np.array([_pair(sound.age_s for sound in m.sounds) for m in batch], np.float16),
            np.array([_pair(mixture.replayed) for mixture in batch], np.int16),
            np.full(len(batch), validation),
            np.zeros(len(batch), bool),
        )
        parts.append(part)
    return parts


def _pieces(clips: MelCache, clip: CachedClip) -> Iterator[Floats]:
    """The clip's log-mels. A long recording counts as several clips, wherever it has sound."""
    count = -(-clip.length // clips.front_end.frames_in(PIECE_S))
    edges = np.linspace(0, clip.length, count + 1).astype(np.int64)
    loud = np.unique(edges.searchsorted(clip.sound_frames, "right") - 1)
    for at in loud[:: -(-len(loud) // MOST_PIECES)]:
        yield clips.read(clip, np.arange(edges[at], edges[at + 1]))


def _whole(
    clips: MelCache, frames: int, embed: Embed, validation: bool, numbers: Sequence[int]
) -> list[Examples]:
    parts = []
    for number, clip in zip(numbers, clips.clips, strict=True):
        for piece in _pieces(clips, clip):
            windows = np.stack(list(clip_windows([piece], clips.front_end, frames)))
            embedding = clip_embedding(embed(windows), level_db(windows).max(axis=1))
            part = Examples(
                embedding[None].astype(np.float16),
                np.array([_pair([clip.label])], np.int16),
                np.array([_pair([number])], np.int32),
                np.zeros((1, 2), np.float16),
                np.array([_pair([])], np.int16),
                np.array([validation]),
                np.array([True]),
            )
            parts.append(part)
    return parts


def _side(others: MelCache, validation: bool) -> MelCache:
    """The replay or background clips on one side of the validation split."""
    keys = np.where(others.labels == BACKGROUND_LABEL, np.arange(len(others)), others.labels)
    held = keys % VALIDATION_STRIDE == VALIDATION_STRIDE - 1
    return others.subset(np.flatnonzero(held == validation))


def replay_cache(front_end: FrontEnd, inverted: Sequence[Floats], rng: Generator) -> MelCache:
    """An inverted example of each of the base's classes, in order, and then speech and music."""
    cache, frames = MelCache(front_end), len(inverted[0])
    made = (synthesize(kind, front_end, frames, rng) for kind in [speech, music] * SYNTHESIZED)
    for label, log_mels in enumerate(chain(inverted, made)):
        cache.add([log_mels], label, loops=True)
    return cache


def replay_negatives(
    replay: MelCache, frames: int, embed: Embed, rng: Generator, effort: float = 1.0
) -> Examples:
    """The negatives that every run with this network shares. Make them once."""
    mixer, parts = Mixer(replay.front_end, frames, rng), []
    for validation in False, True:
        side = _side(replay, validation)
        share = len(side) / max(1, len(replay))
        generated = GENERATED // VALIDATION_STRIDE * (1 if validation else VALIDATION_STRIDE - 1)
        mixtures = chain(
            mixer.negatives(side, round(effort * NEGATIVES * share)),
            mixer.generated(round(max(effort, 0.1) * generated)),
        )
        parts += _embedded(mixtures, embed, validation)
    return Examples.concatenate(parts)


def domain_examples(
    clips: MelCache,
    validation: Sequence[int],
    replay: MelCache,
    frames: int,
    embed: Embed,
    rng: Generator,
    first_clip: int = 0,
    effort: float = 1.0,
) -> Examples:
    """A domain's clips, whole and in mixtures, and negatives from its `background` clips.

    `first_clip` is how many clips the earlier domains had.
    """
    mixer, parts = Mixer(clips.front_end, frames, rng), []
    is_sound, held = clips.labels != BACKGROUND_LABEL, np.isin(np.arange(len(clips)), validation)
    least = LEAST_WINDOWS_A_CLASS * len(np.unique(clips.labels[is_sound]))
    windows = min(max(WINDOWS_A_CLIP * is_sound.sum(), least), MOST_WINDOWS)

    def negatives(cache: MelCache, most: int = NEGATIVES // 2) -> Iterator[Mixture]:
        count = min(WINDOWS_A_CLIP * int(cache.windows_in(frames).sum()), most)
        return mixer.negatives(cache, math.ceil(effort * count))

    for is_validation in False, True:
        indices = np.flatnonzero(is_sound & (held == is_validation))
        sounds, numbers = clips.subset(indices), (first_clip + indices).tolist()
        background = _side(clips.background, is_validation)
        covers = [cache for cache in (_side(replay, is_validation), background) if len(cache)]
        count = math.ceil(effort * windows * len(sounds) / max(1, is_sound.sum()))
        mixtures = chain(
            mixer.positives(sounds, covers, count),
            negatives(background),
        )
        parts += _embedded(mixtures, embed, is_validation, numbers)
        parts += _whole(sounds, frames, embed, is_validation, numbers)
    kinds = sorted({clip.absent for clip in clips.hard_negatives.clips})
    for absent in kinds:
        alike = clips.subset(at for at, clip in enumerate(clips.clips) if clip.absent == absent)
        hard = _embedded(
            negatives(alike, max(WINDOWS_A_CLIP, NEGATIVES // len(kinds))), embed, False
        )
        parts += [replace(part, absent=_rows([absent] * len(part))) for part in hard]
    others = {number: clip.others for number, clip in enumerate(clips.clips, first_clip)}
    examples = Examples.concatenate(parts)
    return replace(examples, others=examples.of_clips(others))
