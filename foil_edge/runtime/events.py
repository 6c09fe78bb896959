"""From a head's logits at each hop to events, for the classes that the rules allow."""

import numpy as np

from foil_edge.audio.frontend import Floats
from foil_edge.runtime.detection import EventTracker
from foil_edge.runtime.head import Head, sigmoid
from foil_edge.runtime.messages import Decision, Event, EventEnd
from foil_edge.runtime.rules import Rules

_SURE = 6.0  # the logit that stands for a probability of one, which would outweigh any smoothing


class EventDetector:
    def __init__(self, head: Head, rules: Rules, hop_s: float) -> None:
        limits, count = rules.limits(head), len(head.classes)
        self.classes, self.tracker = limits.classes, EventTracker(limits, hop_s)
        self._head, self._gate, self._indices = head, rules.gate, np.array(limits.indices, np.intp)
        is_own, starts = self._indices < count, {part: s.start for part, s in head.spans.items()}
        own_start = starts.get("detectors", starts["classes"])
        self._columns = self._indices + np.where(
            is_own, own_start, starts.get("audioset", 0) - count
        )
        self._recency_columns = np.where(is_own, self._indices + starts.get("recency", 0), 0)
        self._lacks_recency = ~is_own | ("recency" not in head.parts)
        self._recency: Floats = np.full(len(self.classes), _SURE, np.float32)

    def _gated(self, logits: Floats) -> Floats:
        """Format 1 has no detectors. Its classes' probabilities count while its gate is open."""
        chances = self._head.probabilities(logits)[self._indices]
        chances = (chances * (self._head.presence(logits) >= self._gate)).astype(np.float32)
        chances = chances.clip(*sigmoid(np.array([-_SURE, _SURE], np.float32)))
        return np.log(chances / (1 - chances))

    def step(self, time_s: float, logits: Floats) -> list[Event | EventEnd]:
        """Take the hop that ends at `time_s`."""
        detections = self._gated(logits) if "gate" in self._head.parts else logits[self._columns]
        self._recency = logits[self._recency_columns]
        self._recency[self._lacks_recency] = _SURE
        return self.tracker.step(time_s, detections, self._recency)

    def decisions(self) -> dict[str, Decision]:
        """What decided the latest hop."""
        columns = self.tracker.scores, self.tracker.thresholds, sigmoid(self._recency)
        return dict(zip(self.classes, map(Decision, *(c.tolist() for c in columns)), strict=True))
