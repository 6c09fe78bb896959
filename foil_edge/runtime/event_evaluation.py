"""`evaluate --events`: listen to recordings, and score their events against a table."""

import math
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

from msgspec.structs import replace

from foil_edge.audio.decode import read_blocks
from foil_edge.audio.spans import late_time
from foil_edge.data.dataset import BACKGROUND
from foil_edge.data.entries import DatasetEntry
from foil_edge.data.labels import name_key
from foil_edge.data.layouts import absolute, recording_entries
from foil_edge.data.listings import table_entries
from foil_edge.data.recordings import Recordings
from foil_edge.errors import FoilError
from foil_edge.runtime.event_scoring import LATE_S, Detected, EventScore, Sound, score_events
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


def _error(entry: DatasetEntry, cause: str) -> FoilError:
    return entry.row.error(cause) if entry.row else FoilError(cause)


def _sounds(entries: Iterable[DatasetEntry], head: Head) -> dict[Sound, DatasetEntry]:
    """A repeated row counts once: Raven has one for each view."""
    known, sounds = event_classes(head), {}
    for entry in entries:
        if name_key(entry.label) == BACKGROUND:
            continue
        if entry.start is None or entry.end is None:
            raise _error(entry, "an event needs the columns start and end")
        try:
            label = known[class_index(entry.label, head, known)]
        except FoilError as error:
            raise _error(entry, str(error)) from None
        sounds[Sound(entry.start, entry.end, label)] = entry
    return sounds


def _recordings(data: Path, table: Path) -> dict[Path, list[DatasetEntry]]:
    if not data.is_dir():
        return {data: recording_entries(absolute(data), absolute(table))}
    files = defaultdict(list)
    for entry in table_entries(absolute(table), Recordings(absolute(data))):
        files[entry.path].append(entry)
    if not files:
        raise FoilError(f"{table} names no recordings.")
    return files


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


def _listen(
    model: Model, recording: Path, rules: Rules, start_s: float, logs: Sequence[_Log]
) -> float:
    """Log what `listen` reports, and then the events at each sensitivity. Returns the duration."""
    listener, log = Listener(model, rules, start_s=start_s), logs[0]
    sweep = [
        (EventDetector(model.head, replace(rules, sensitivity=each), model.hop_s), own)
        for each, own in zip(SENSITIVITIES, logs[1:], strict=True)
    ]
    no_events = replace(rules, only=[], also=[], ignore=event_classes(model.head))
    awake = Listener(model, no_events, scores=True, start_s=start_s)
    for block in read_blocks(recording):
        for at in range(0, len(block), _PIECE_SAMPLES):
            piece = block[at : at + _PIECE_SAMPLES]
            log.add(listener.push(piece), listener.time_s)
            if awake.push(piece):
                for detector, own in sweep:
                    own.add(detector.step(*awake.latest_hop), awake.time_s)
    log.add(listener.finish(), end_s := listener.time_s)
    for detector, own in sweep:
        own.add(detector.tracker.reset(), end_s)
    return end_s - start_s


def score_recording(
    model: Model, recording: Path, table: Path, rules: Rules | None = None
) -> RecordingScore:
    """The score is of what `listen` would report. For the curve, the networks never rest.

    `recording` may be the folder of all that the table names.
    """
    files = {path: _sounds(own, model.head) for path, own in _recordings(recording, table).items()}
    logs, sounds = [_Log() for _ in range(1 + len(SENSITIVITIES))], list[Sound]()
    start_s = total_s = 0.0
    # The recordings lie on one time line, too far apart for an event to reach another's sound.
    for path, own in files.items():
        last_s = duration_s = _listen(model, path, rules or Rules(), start_s, logs)
        for sound, entry in own.items():
            if cause := late_time(sound.start, sound.end, duration_s):
                raise _error(entry, cause)
            sounds.append(Sound(start_s + sound.start, start_s + sound.end, sound.label))
            last_s = max(last_s, sound.end)
        start_s, total_s = math.ceil(start_s + last_s + 2 * LATE_S), total_s + duration_s
    score, *swept = (score_events(log.events, sounds, total_s) for log in logs)
    curve = [
        OperatingPoint(sensitivity, each.recall, each.false_events_per_hour, each.wrong_label)
        for sensitivity, each in zip(SENSITIVITIES, swept, strict=True)
    ]
    return RecordingScore(score, curve)
