"""Sound levels, and an event for a loud sound that has no class."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from foil_edge.audio.frontend import RATE, Floats
from foil_edge.runtime.listener import Listener, Result
from foil_edge.runtime.messages import Event, EventEnd

LOUD_LABEL = "(loud sound)"
FLOOR_DB = -100.0
CLASS_WAIT_S = 1.6  # how long a class has to claim a loud sound
QUIET_S = 1.0  # ends one
_FRAME = RATE // 10


def decibels(mean_square: float) -> float:
    """Relative to full scale, where a square wave has 0 dBFS."""
    return 10 * math.log10(max(mean_square, 10 ** (FLOOR_DB / 10)))


@dataclass
class _LoudSound:
    start: float
    end: float
    claimed: bool = False
    raised: bool = False


class LoudnessListener(Listener):
    """Takes 32 kHz mono. A sound is loud while a tenth of a second of it reaches `loud_db`."""

    def __init__(self, loud_db: float, *arguments: Any, **options: Any) -> None:
        super().__init__(*arguments, **options)
        self.event_classes = [*self.event_classes, LOUD_LABEL]
        self._loud_db = loud_db
        self._pending: Floats = np.empty(0, np.float32)
        self._open_events = 0
        self._sound: _LoudSound | None = None

    def push(self, samples: Floats) -> list[Result]:
        pending, messages = np.concatenate((self._pending, samples)), []
        heard, whole = len(self._pending), len(pending) // _FRAME * _FRAME
        # Frame by frame, so that the result does not depend on how the samples are cut.
        for end in range(_FRAME, whole + 1, _FRAME):
            messages += self._count_events(super().push(pending[heard:end]))
            frame, heard = pending[end - _FRAME : end], end
            messages += self._follow(decibels(float(frame @ frame) / _FRAME) >= self._loud_db)
        self._pending = pending[whole:]
        return messages + self._count_events(super().push(pending[heard:]))

    def skip(self, lost_s: float) -> list[Result]:
        messages = self._raise() + self._close()
        self._pending, self._open_events = self._pending[:0], 0
        return messages + super().skip(lost_s)

    def _count_events(self, messages: list[Result]) -> list[Result]:
        for message in messages:
            self._open_events += isinstance(message, Event) - isinstance(message, EventEnd)
        return messages

    def _follow(self, loud: bool) -> list[Result]:
        now_s = round(self.time_s, 3)
        if loud:
            self._sound = self._sound or _LoudSound(round(now_s - _FRAME / RATE, 3), now_s)
            self._sound.end = now_s
        if not (sound := self._sound):
            return []
        sound.claimed |= self._open_events > 0
        if now_s - sound.start < CLASS_WAIT_S:
            return []
        return self._raise() + (self._close() if now_s - sound.end >= QUIET_S else [])

    def _raise(self) -> list[Result]:
        if not (sound := self._sound) or sound.claimed or sound.raised:
            return []
        sound.raised = True
        return [Event(LOUD_LABEL, sound.start, 1.0)]

    def _close(self) -> list[Result]:
        sound, self._sound = self._sound, None
        return [EventEnd(LOUD_LABEL, sound.start, sound.end, 1.0)] if sound and sound.raised else []
