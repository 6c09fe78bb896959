"""What a change does to each class, and whether that is reason to stop."""

from collections.abc import Callable, Iterable, Sequence

import msgspec
import numpy as np

from foil_edge.audio.frontend import Floats
from foil_edge.training.head.detector import STALE_S, Bools
from foil_edge.training.head.examples import NOTHING, Examples


class Figures(msgspec.Struct, frozen=True):
    found_percent: float | None  # of the class's examples, or None if it has none
    false_events_per_hour: float  # in the examples that hold no class, heard end to end
    false_clips: int  # of those just given, with other labels, that raise the class


class Effect(msgspec.Struct, frozen=True):
    label: str
    before: Figures | None  # None for a new class
    after: Figures


class Conflict(msgspec.Struct, frozen=True):
    label: str
    lost_points: float  # of every hundred windows that were found
    clips: list[str]  # they sound like the class, and were given as something else


def involving(examples: Examples, clips: Sequence[int]) -> Bools:
    """The windows that hold any of the clips with these numbers."""
    return np.isin(examples.clips[:, 0], clips) | np.isin(examples.clips[:, 1], clips)


def holding(examples: Examples, label: int) -> Bools:
    """The windows in which the class should be detected."""
    return ((examples.labels == label) & (examples.ages_s <= STALE_S)).any(axis=1) & ~examples.whole


def found_percent(examples: Examples, label: int, margins: Floats) -> float | None:
    """`margins` are the class's logits over its threshold, for each example."""
    own = margins[holding(examples, label)]
    return round(100 * float((own >= 0).mean()), 1) if len(own) else None


def false_events_per_hour(examples: Examples, margins: Floats, window_s: float) -> float:
    others = margins[(examples.labels[:, 0] == NOTHING) & ~examples.whole]
    return round(3600 / window_s * int((others >= 0).sum()) / max(1, len(others)), 1)


def false_clips(windows: Examples, label: int, margins: Floats) -> list[int]:
    """The numbers of the clips with another label that raise the class."""
    is_false = (margins >= 0) & (windows.labels[:, 0] != label) & ~windows.may_hold(label)
    return np.unique(windows.clips[is_false, 0]).tolist()


def conflicts(
    found: Iterable[tuple[str, float | None, float | None]],
    culprits: Callable[[str], Sequence[str]],
    most_lost_points: float,
) -> list[Conflict]:
    """`found` has each old class, with what was found of its old examples before and after."""
    losses = (
        (label, 100 * (1 - (after or 0) / before)) for label, before, after in found if before
    )
    return [
        Conflict(label, round(lost, 1), list(clips))
        for label, lost in losses
        if lost > most_lost_points and (clips := culprits(label))
    ]
