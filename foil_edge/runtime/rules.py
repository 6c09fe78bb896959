"""The user's say in what raises an event."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

import msgspec
import numpy as np
from numpy.typing import NDArray

from foil_edge.config import read_toml
from foil_edge.data.audioset import AUDIOSET_THRESHOLD, audioset_classes
from foil_edge.data.labels import match_name
from foil_edge.errors import FoilError
from foil_edge.runtime.head import Head

Probability = Annotated[float, msgspec.Meta(ge=0, le=1)]
Seconds = Annotated[float, msgspec.Meta(ge=0, le=86_400)]

_MOST_LISTED = 30


class ClassRule(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    threshold: Probability | None = None
    confirm_s: Seconds | None = None
    hold_s: Seconds | None = None
    sensitivity: Probability | None = None


@dataclass(frozen=True)
class Limits:
    """Of the classes that may raise events. Each is (those classes,)."""

    classes: list[str]
    indices: list[int]  # among the model's classes, and then AudioSet's
    threshold: NDArray[np.float64]
    confirm_s: NDArray[np.float64]
    hold_s: NDArray[np.float64]
    sensitivity: NDArray[np.float64]


def event_classes(head: Head) -> list[str]:
    """All that rules can name. A user's class comes before one of AudioSet's of the same name."""
    return [*head.classes, *(audioset_classes() if "audioset" in head.parts else ())]


def class_index(name: str, head: Head, known: list[str]) -> int:
    """Where `name` is in `known`, which are the head's `event_classes`."""
    if found := match_name(name, head.classes) or match_name(name, known):
        return known.index(found)
    from difflib import get_close_matches

    if len(known) <= _MOST_LISTED:
        raise FoilError(f"{name!r} is none of the model's classes: {', '.join(known)}.")
    holding = [each for each in known if name.casefold() in each.casefold()]
    like = dict.fromkeys([*holding[:5], *get_close_matches(name, known)])
    hint = f" These are like it: {'; '.join(like)}." if like else ""
    raise FoilError(f"{name!r} is none of the model's classes.{hint}")


class Rules(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    threshold: Probability | None = None  # None leaves each class the model's own
    confirm_s: Seconds = 0.0  # smoothing already asks a sound to last
    hold_s: Seconds = 0.64
    gate: Probability = 0.8  # for a model of format 1
    only: list[str] = []
    ignore: list[str] = []
    classes: dict[str, ClassRule] = {}
    also: list[str] = []
    sensitivity: Probability = 0.5

    def limits(self, head: Head) -> Limits:
        known = event_classes(head)
        try:
            only, also, ignore, ruled, usual = (
                [class_index(name, head, known) for name in names]
                for names in (self.only, self.also, self.ignore, self.classes, head.alerts or ())
            )
        except FoilError as error:
            raise FoilError(f"In the event rules, {error}") from None
        usual = usual or list(range(len(head.classes)))
        indices = sorted({*(only or usual + ruled), *also} - set(ignore))
        own = dict(zip(ruled, self.classes.values(), strict=True))

        def column(field: str) -> NDArray[np.float64]:
            values = []
            for index in indices:
                models = head.thresholds[index] if index < len(head.classes) else AUDIOSET_THRESHOLD
                given = getattr(own.get(index), field, None), getattr(self, field), models
                values.append(next(value for value in given if value is not None))
            return np.array(values, float)

        return Limits(
            [known[i] for i in indices], indices, *map(column, ClassRule.__struct_fields__)
        )


def read_rules(path: Path) -> Rules:
    return read_toml(path, Rules)
