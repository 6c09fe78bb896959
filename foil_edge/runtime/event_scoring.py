"""Events in continuous audio, against a table of the sounds that are really there."""

import math
from bisect import bisect_right
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import accumulate
from pathlib import Path
from statistics import median

from foil_edge.audio.decode import read_blocks
from foil_edge.audio.frontend import Floats
from foil_edge.data.labels import match_name
from foil_edge.data.table import Row, read_table
from foil_edge.runtime.listener import Listener
from foil_edge.runtime.messages import Event
from foil_edge.runtime.model import Model
from foil_edge.runtime.rules import Rules

LATE_S = 2.0  # how long after a sound's end an event still belongs to it
_PIECE_SAMPLES = 2560  # how finely the moment of raising is known: 0.08 s


@dataclass(frozen=True, order=True)
class Sound:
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
    duration_s: float


def _sound(row: Row, classes: Sequence[str]) -> Sound:
    try:
        start, end = (float(row[column].replace(",", ".")) for column in ("start", "end"))
    except ValueError:
        raise row.error("start and end must be seconds, such as 12.5") from None
    if not 0 <= start <= end < math.inf:
        raise row.error("start must be 0 or more, and end no earlier")
    if (label := match_name(row["class"], classes)) is None:
        raise row.error(f"{row['class']!r} is none of the model's classes: {', '.join(classes)}")
    return Sound(start, end, label)


def raised_events(listener: Listener, blocks: Iterable[Floats]) -> Iterator[tuple[float, Event]]:
    """Each event, with how much audio had arrived when it was raised."""
    for block in blocks:
        for at in range(0, len(block), _PIECE_SAMPLES):
            messages = listener.push(block[at : at + _PIECE_SAMPLES])
            yield from ((listener.time_s, m) for m in messages if isinstance(m, Event))
    yield from ((listener.time_s, m) for m in listener.finish() if isinstance(m, Event))


def score_events(
    raised: Iterable[tuple[float, Event]], sounds: Iterable[Sound], duration_s: float
) -> EventScore:
    ordered = sorted(sounds)
    starts, last_ends = [s.start for s in ordered], list(accumulate((s.end for s in ordered), max))
    delays: dict[int, float] = {}
    wrong = repeats = false = 0
    for time_s, event in raised:
        nearby = range(bisect_right(last_ends, time_s - LATE_S), bisect_right(starts, time_s))
        heard = [at for at in nearby if time_s < ordered[at].end + LATE_S]
        right = [at for at in heard if ordered[at].label == event.label]
        if new := [at for at in right if at not in delays]:
            delays[new[-1]] = time_s - starts[new[-1]]
        elif right:
            repeats += 1
        elif heard:
            wrong += 1
        else:
            false += 1
    return EventScore(
        len(ordered),
        len(delays),
        100 * len(delays) / len(ordered) if ordered else None,
        round(median(delays.values()), 3) if delays else None,
        wrong,
        repeats,
        false,
        3600 * false / duration_s,
        duration_s,
    )


def score_recording(
    model: Model, recording: Path, table: Path, rules: Rules | None = None
) -> EventScore:
    sounds = [_sound(row, model.classes) for row in read_table(table, ["start", "end", "class"])]
    listener = Listener(model, rules)
    raised = list(raised_events(listener, read_blocks(recording)))
    return score_events(raised, sounds, listener.time_s)
