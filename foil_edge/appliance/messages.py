"""What the loop reports, besides the listener's scores and events."""

from datetime import UTC, datetime
from typing import Literal

import msgspec

from foil_edge.audio.frontend import Floats
from foil_edge.runtime.messages import Event, EventEnd, Scores

State = Literal["listening", "no_device", "stalled", "muted", "behind", "failed"]


class Ready(msgspec.Struct, frozen=True, tag="ready"):
    """A model is loaded: the first, or a replacement."""

    model: str
    classes: tuple[str, ...]
    hop_s: float
    window_s: float
    backend: str
    threads: int
    event_classes: tuple[str, ...]  # those that may raise events, under the rules


class Status(msgspec.Struct, frozen=True, tag="status", omit_defaults=True):
    state: State
    detail: str = ""


class Gap(msgspec.Struct, frozen=True, tag="gap"):
    """The audio broke off at `time`. A source sends one with no `lost_s` until it knows more."""

    time: float
    lost_s: float


OutputMessage = Ready | Status | Gap | Scores | Event | EventEnd

# What a source yields. Samples are 32 kHz mono; None says that a while passed with nothing to hear.
SourceItem = Floats | Gap | Status | None


def encode(message: OutputMessage, source: str, **more: str) -> bytes:
    """One JSON object: the message's fields, then its source and `more`."""
    added = msgspec.json.encode({"source": source, **more})
    return msgspec.json.encode(message)[:-1] + b"," + added[1:]


def utc_now() -> str:
    return datetime.now(UTC).isoformat(timespec="milliseconds")
