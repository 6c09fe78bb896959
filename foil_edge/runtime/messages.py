"""What a listener reports. Times are seconds of audio."""

import msgspec


class Decision(msgspec.Struct, frozen=True):
    """An event begins when `smoothed` reaches `threshold` while `going_on` is a half or more."""

    smoothed: float
    threshold: float
    going_on: float


class Scores(msgspec.Struct, frozen=True, tag="scores"):
    time: float
    scores: dict[str, float]
    decisions: dict[str, Decision] = {}  # for each class that may raise events


class Event(msgspec.Struct, frozen=True, tag="event", omit_defaults=True):
    label: str
    start: float
    score: float
    clip: str | None = None  # where `listen --save-clips` is to write its audio


class EventEnd(msgspec.Struct, frozen=True, tag="event_end", omit_defaults=True):
    label: str
    start: float
    end: float
    score: float  # the highest that the event reached
    clip: str | None = None
