"""From the detectors' logits at each hop to one event a sound, for each class on its own."""

from collections import deque
from dataclasses import dataclass

import numpy as np

from foil_edge.audio.frontend import Floats
from foil_edge.runtime.head import sigmoid
from foil_edge.runtime.messages import Event, EventEnd
from foil_edge.runtime.rules import Limits

SENSITIVITY_LOGITS = 8.0  # how far the thresholds move from a sensitivity of 0 to one of 1
SMOOTHING_S = 0.64
SURE_LOGITS = 0.5  # a hop this far over the threshold does not wait for the mean
RELEASE_LOGITS = 2.0  # a sound is still heard this far under its threshold
RECENT_S = 0.64  # a recency logit is positive if the sound was audible this lately
# A pause in a long sound, or a louder sound over it, should not split its event.
BRIDGED_SHARE, MOST_BRIDGED_S = 0.25, 4.0

_ROUNDING_S = 1e-3


@dataclass
class _Sound:
    start: float
    heard: float  # the last hop at which it was going on
    passed: float  # when it passed its threshold
    logit: float
    raised: bool = False


class EventTracker:
    """Follows one recording. A class's events do not depend on any other class."""

    def __init__(self, limits: Limits, hop_s: float) -> None:
        self._classes, self._limits, self._hop_s = limits.classes, limits, hop_s
        with np.errstate(divide="ignore"):
            chances = np.minimum(limits.threshold, 1)
            logits = np.log(chances) - np.log1p(-chances)
        shift = SENSITIVITY_LOGITS * (limits.sensitivity - 0.5)
        self._thresholds: Floats = (logits - shift).astype(np.float32)
        hops = max(1, round(SMOOTHING_S / hop_s))
        self._hops: deque[tuple[float, Floats, Floats | None]] = deque(maxlen=hops)
        self._smoothed: Floats = np.full(len(limits.classes), -np.inf, np.float32)
        self._sounds: dict[int, _Sound] = {}
        self._ended: dict[int, float] = {}  # the hops up to this time belong to an earlier event

    @property
    def scores(self) -> Floats:
        """The smoothed score of each class at the last hop, from 0 to 1: (classes,)."""
        return sigmoid(self._smoothed)

    @property
    def thresholds(self) -> Floats:
        """What `scores` must reach, with the sensitivity applied."""
        return sigmoid(self._thresholds)

    @property
    def idle(self) -> bool:
        """No event is open or waiting, and no class is near its threshold."""
        return not self._sounds and not (self._smoothed >= self._thresholds - RELEASE_LOGITS).any()

    def step(
        self, time_s: float, logits: Floats, recency: Floats | None = None
    ) -> list[Event | EventEnd]:
        """Take the hop that ends at `time_s`. Both arrays are (classes,), and are kept.

        Without `recency`, a sound is taken to go on for as long as it is in the window.
        """
        self._hops.append((time_s, logits, recency))
        total = logits
        for at in range(len(self._hops) - 1):
            total = total + self._hops[at][1]
        self._smoothed = np.maximum(total / len(self._hops), logits - SURE_LOGITS)
        passing = (self._smoothed >= self._thresholds).nonzero()[0].tolist()
        for label in passing:
            if label not in self._sounds:
                self._begin(label, time_s)
        return [m for label in list(self._sounds) if (m := self._follow(label, time_s))]

    def reset(self) -> list[EventEnd]:
        """End what is open and forget the rest."""
        ends = [end for label in list(self._sounds) if (end := self._close(label))]
        self._hops.clear()
        self._ended.clear()
        self._smoothed = np.full_like(self._smoothed, -np.inf)
        return ends

    def _heard_at(self, label: int) -> list[float]:
        """The times of the latest hops at which the class's sound was going on."""
        release, ended = self._thresholds[label] - RELEASE_LOGITS, self._ended.get(label, -np.inf)
        return [
            time_s
            for time_s, logits, recency in self._hops
            if time_s > ended and logits[label] >= release
            if recency is None or recency[label] >= 0
        ]

    def _begin(self, label: int, time_s: float) -> None:
        if heard := self._heard_at(label):
            start = round(heard[0] - self._hop_s, 3)
            self._sounds[label] = _Sound(start, heard[-1], time_s, -np.inf)

    def _follow(self, label: int, time_s: float) -> Event | EventEnd | None:
        sound, logit = self._sounds[label], float(self._smoothed[label])
        sound.heard = max([sound.heard, *self._heard_at(label)])
        sound.logit = max(sound.logit, logit)
        if sound.raised:
            bridged_s = min(BRIDGED_SHARE * (sound.heard - sound.start), MOST_BRIDGED_S)
            hold_s = max(self._limits.hold_s[label], bridged_s, self._hop_s)
            return self._close(label) if time_s - sound.heard + _ROUNDING_S >= hold_s else None
        if logit < self._thresholds[label]:
            return self._close(label)
        if time_s - sound.passed + _ROUNDING_S < self._limits.confirm_s[label]:
            return None
        sound.raised = True
        return Event(self._classes[label], sound.start, float(sigmoid(self._smoothed)[label]))

    def _close(self, label: int) -> EventEnd | None:
        sound = self._sounds.pop(label)
        if not sound.raised:
            return None
        self._ended[label] = sound.heard
        end = round(max(sound.heard - RECENT_S, sound.start + self._hop_s), 3)
        score = float(sigmoid(np.array(sound.logit, np.float32)))
        return EventEnd(self._classes[label], sound.start, end, score)
