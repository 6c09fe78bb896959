"""From a prediction each hop to one event a sound."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np

from foil_edge.runtime.head import Head, Prediction
from foil_edge.runtime.messages import Event, EventEnd
from foil_edge.runtime.rules import Rules

RELEASE = 0.5  # an event goes on while it keeps this share of its threshold and of the gate's
CHANGE_S = 1.28  # how much longer a class must lead to take over a sound from another


@dataclass
class _Open:
    start: float
    heard: float
    score: float


class Detector:
    def __init__(
        self, head: Head, rules: Rules, hop_s: float, has_new_sound: Callable[[], bool]
    ) -> None:
        self._head, self._gate, self._limits = head, rules.gate, rules.limits(head)
        self._hop_s, self._has_new_sound = hop_s, has_new_sound
        self._rising: dict[int, float] = {}  # class -> when it passed its threshold
        self._open: dict[int, _Open] = {}

    @property
    def idle(self) -> bool:
        return not self._open and not self._rising

    def step(self, time_s: float, prediction: Prediction) -> list[Event | EventEnd]:
        """Take the hop that ends at `time_s`."""
        return [*self._ends(time_s, prediction), *self._starts(time_s, prediction)]

    def _ends(self, time_s: float, prediction: Prediction) -> Iterator[EventEnd]:
        is_present = prediction.presence >= RELEASE * self._gate
        for label, event in list(self._open.items()):
            score = float(prediction.probabilities[label])
            if is_present and score >= RELEASE * self._limits.threshold[label]:
                event.heard, event.score = time_s, max(event.score, score)
            elif time_s - event.heard >= self._limits.hold_s[label]:
                yield self._close(label)

    def _passing(self, prediction: Prediction) -> list[int]:
        if prediction.presence < self._gate:
            return []
        scores = prediction.probabilities
        passing = np.flatnonzero(scores >= self._limits.threshold).tolist()
        return [label for label in passing if self._head.multi_label or label == scores.argmax()]

    def _starts(self, time_s: float, prediction: Prediction) -> Iterator[Event | EventEnd]:
        self._rising = {
            label: self._rising.get(label, round(time_s - self._hop_s, 3))
            for label in self._passing(prediction)
            if label not in self._open and (label in self._rising or self._has_new_sound())
        }
        for label, start in list(self._rising.items()):
            rivals = [] if self._head.multi_label else list(self._open)
            overdue_s = time_s - start - self._limits.confirm_s[label] + 1e-3
            if overdue_s < CHANGE_S * bool(rivals):
                continue
            del self._rising[label]
            # If a rival held it back, the sound may have faded since.
            if overdue_s < self._hop_s or self._has_new_sound():
                yield from map(self._close, rivals)
                self._open[label] = _Open(start, time_s, float(prediction.probabilities[label]))
                yield Event(self._head.classes[label], start, self._open[label].score)

    def reset(self) -> list[EventEnd]:
        """End what is open and forget the rest."""
        self._rising.clear()
        return [self._close(label) for label in list(self._open)]

    def _close(self, label: int) -> EventEnd:
        event = self._open.pop(label)
        return EventEnd(self._head.classes[label], event.start, event.heard, event.score)
