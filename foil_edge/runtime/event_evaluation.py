"""`evaluate --events`: listen to a recording, and score its events against its table."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from msgspec.structs import replace

from foil_edge.audio.decode import read_blocks
from foil_edge.data.table import Row, read_table
from foil_edge.errors import FoilError
from foil_edge.runtime.event_scoring import Detected, EventScore, Sound, score_events
from foil_edge.runtime.events import EventDetector
from foil_edge.runtime.head import Head
from foil_edge.runtime.listener import Listener
from foil_edge.runtime.messages import Event, EventEnd
from foil_edge.runtime.model import Model
from foil_edge.runtime.rules import Rules, class_index, event_classes

SENSITIVITIES = (0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9)
_PIECE_SAMPLES = 2560  # how finely the moment of raising is known: 0.08 s, less than any hop


@dataclass(frozen=True)
class OperatingPoint:
    sensitivity: float
    recall: float | None
    false_events_per_hour: float
    wrong_label: int


@dataclass(frozen=True)
class RecordingScore:
    score: EventScore
    curve: list[OperatingPoint]


def _sound(row: Row, head: Head, known: list[str]) -> Sound:
    try:
        start, end = (float(row[column].replace(",", ".")) for column in ("start", "end"))
        label = known[class_index(row["class"], head, known)]
    except ValueError:
        raise row.error("start and end must be seconds, such as 12.5") from None
    except FoilError as error:
        raise row.error(str(error)) from None
    if not 0 <= start <= end < math.inf:
        raise row.error("start must be 0 or more, and end no earlier")
    return Sound(start, end, label)


class _Log:
    def __init__(self) -> None:
        self.events: list[Detected] = []
        self._raised_s: dict[str, float] = {}

    def add(self, messages: Iterable[object], time_s: float) -> None:
        for each in messages:
            if isinstance(each, Event):
                self._raised_s[each.label] = time_s
            elif isinstance(each, EventEnd):
                raised_s = self._raised_s.pop(each.label)
                self.events.append(Detected(raised_s, each.start, each.end, each.label))


def score_recording(
    model: Model, recording: Path, table: Path, rules: Rules | None = None
) -> RecordingScore:
    """The score is of what `listen` would report. For the curve, the networks never rest."""
    rules, known = rules or Rules(), event_classes(model.head)
    rows = read_table(table, ["start", "end", "class"])
    sounds = [_sound(row, model.head, known) for row in rows]
    listener, log = Listener(model, rules), _Log()
    sweep = [
        (EventDetector(model.head, replace(rules, sensitivity=each), model.hop_s), _Log())
        for each in SENSITIVITIES
    ]
    awake = Listener(model, replace(rules, only=[], also=[], ignore=known), scores=True)
    for block in read_blocks(recording):
        for at in range(0, len(block), _PIECE_SAMPLES):
            piece = block[at : at + _PIECE_SAMPLES]
            log.add(listener.push(piece), listener.time_s)
            if awake.push(piece):
                for detector, own in sweep:
                    own.add(detector.step(*awake.latest_hop), awake.time_s)
    log.add(listener.finish(), duration_s := listener.time_s)
    if late := [
        row for row, sound in zip(rows, sounds, strict=True) if sound.end > 2 * duration_s + 10
    ]:
        raise late[0].error(f"the recording lasts only {duration_s:.1f} s; are the times seconds?")
    curve = []
    for sensitivity, (detector, own) in zip(SENSITIVITIES, sweep, strict=True):
        own.add(detector.tracker.reset(), duration_s)
        score = score_events(own.events, sounds, duration_s)
        curve.append(
            OperatingPoint(
                sensitivity, score.recall, score.false_events_per_hour, score.wrong_label
            )
        )
    return RecordingScore(score_events(log.events, sounds, duration_s), curve)
