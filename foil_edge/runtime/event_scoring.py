"""Events in continuous audio, against a table of the sounds that are really there."""

import math
from bisect import bisect_right
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from itertools import accumulate
from statistics import median
from typing import NamedTuple

LATE_S = 2.0  # how long after a sound's end an event still belongs to it
RECOUNT_S = 10.0  # an event that is on with no sound counts as false again after this long
SEGMENT_S = 1.0


@dataclass(frozen=True, order=True)
class Sound:
    start: float
    end: float
    label: str


class Detected(NamedTuple):
    raised_s: float  # how much audio had arrived when it was reported
    start: float
    end: float
    label: str


@dataclass(frozen=True)
class EventScore:
    sounds: int
    found: int
    recall: float | None  # percent
    median_delay_s: float | None  # from a sound's onset to the moment that its event is raised
    wrong_label: int
    repeats: int
    false_events: int
    false_events_per_hour: float
    false_time_s: float  # that events were on with no sound of their class
    segment_f1: float | None  # percent, over segments of a second
    duration_s: float
    classes: dict[str, "EventScore"] = field(default_factory=dict)


class _Timeline:
    def __init__(self, sounds: Iterable[Sound]) -> None:
        self.sounds = sorted(sounds)
        self._starts = [sound.start for sound in self.sounds]
        self._last_ends = list(accumulate((sound.end for sound in self.sounds), max))

    def during(self, start: float, end: float) -> list[int]:
        """The sounds that are heard between these times, or have only just ended."""
        near = range(bisect_right(self._last_ends, start - LATE_S), bisect_right(self._starts, end))
        return [at for at in near if start < self.sounds[at].end + LATE_S]

    def time_without_sound(self, start: float, end: float) -> float:
        total = 0.0
        for sound in (self.sounds[at] for at in self.during(start, end)):
            total += max(0.0, sound.start - start)
            start = max(start, sound.end + LATE_S)
        return total + max(0.0, end - start)


def _segments(spans: Iterable[Sound | Detected]) -> set[tuple[str, int]]:
    return {
        (span.label, number)
        for span in spans
        for number in range(math.floor(span.start / SEGMENT_S), math.ceil(span.end / SEGMENT_S))
    }


def _score(
    events: Sequence[Detected], own: dict[str, _Timeline], every: _Timeline, duration_s: float
) -> EventScore:
    delays: dict[tuple[str, int], float] = {}
    counts, false_time_s = Counter[str](), 0.0
    for raised_s, start, end, label in events:
        timeline = own.get(label) or _Timeline([])
        right = timeline.during(raised_s, raised_s)
        if new := [at for at in right if (label, at) not in delays]:
            delays[label, new[-1]] = raised_s - timeline.sounds[new[-1]].start
        else:
            counts[
                "repeat" if right else "wrong" if every.during(raised_s, raised_s) else "false"
            ] += 1
        later = (start + n * RECOUNT_S for n in range(1, math.ceil((end - start) / RECOUNT_S)))
        counts["false"] += sum(not timeline.during(time_s, time_s) for time_s in later)
        false_time_s += timeline.time_without_sound(start, end)
    sounds = [sound for timeline in own.values() for sound in timeline.sounds]
    true, reported = _segments(sounds), _segments(events)
    return EventScore(
        len(sounds),
        len(delays),
        100 * len(delays) / len(sounds) if sounds else None,
        round(median(delays.values()), 3) if delays else None,
        counts["wrong"],
        counts["repeat"],
        counts["false"],
        3600 * counts["false"] / duration_s,
        round(false_time_s, 3),
        200 * len(true & reported) / (len(true) + len(reported)) if true else None,
        duration_s,
    )


def score_events(
    events: Iterable[Detected], sounds: Sequence[Sound], duration_s: float
) -> EventScore:
    sounds_of, events_of, ordered = defaultdict(list), defaultdict(list), sorted(events)
    for sound in sounds:
        sounds_of[sound.label].append(sound)
    for event in ordered:
        events_of[event.label].append(event)
    own, every = {label: _Timeline(each) for label, each in sounds_of.items()}, _Timeline(sounds)
    score = _score(ordered, own, every, duration_s)
    for label in sorted({*sounds_of, *events_of}):
        alone = {label: _Timeline(sounds_of[label])}
        score.classes[label] = _score(events_of[label], alone, every, duration_s)
    return score
