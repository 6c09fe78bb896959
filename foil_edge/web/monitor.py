"""What the page knows of one source. The loop only leaves things here; requests do the work."""

import heapq
import time
from typing import Any

from foil_edge.appliance.loop import Output
from foil_edge.appliance.loudness import decibels
from foil_edge.appliance.messages import Gap, OutputMessage, Status
from foil_edge.audio.frontend import RATE, Floats
from foil_edge.runtime.listener import Listener
from foil_edge.runtime.messages import Decision, Event, EventEnd
from foil_edge.web.recent import COLUMN_SAMPLES, RecentAudio, spectrogram
from foil_edge.web.store import Store

LIVE_S = 12
MOST_SCORES = 12
_LEVEL_SAMPLES = RATE // 2


class Monitor(Output):
    def __init__(self, name: str, session: int, store: Store) -> None:
        self._name, self._session, self._store = name, session, store
        self.audio = RecentAudio()
        self._listener: Listener | None = None
        self._status = Status("no_device")
        self._sounding: frozenset[str] = frozenset()

    def hear(self, samples: Floats) -> None:
        self.audio.append(samples)

    def send(self, message: OutputMessage) -> None:
        if isinstance(message, Status):
            self._status = message
        elif isinstance(message, Gap):
            self.audio.skip_to(round((message.time + message.lost_s) * RATE))
        elif isinstance(message, Event | EventEnd):
            self._sounding ^= {message.label}
            self._store.add_event(
                {
                    "at": time.time() - (self.audio.end / RATE - message.start),
                    "session": self._session,
                    "source": self._name,
                    "label": message.label,
                    "start": message.start,
                    "end": message.end if isinstance(message, EventEnd) else None,
                    "score": message.score,
                    "clip": message.clip,
                }
            )

    def tick(self, listener: Listener) -> None:
        self._listener = listener

    def decisions(self) -> dict[str, Decision]:
        return self._listener.decisions() if self._listener else {}

    def live(self, since_s: float) -> dict[str, Any]:
        """The state now, and the spectrogram from `since_s` up to `time`."""
        last = self.audio.end // COLUMN_SAMPLES * COLUMN_SAMPLES
        first = max(round(since_s * RATE), last - LIVE_S * RATE)
        latest, decisions = self.audio.read(last - _LEVEL_SAMPLES, last), self.decisions()
        nearest = heapq.nlargest(
            MOST_SCORES,
            decisions,
            lambda label: decisions[label].smoothed / max(decisions[label].threshold, 1e-6),
        )
        return {
            "name": self._name,
            "state": self._status.state,
            "detail": self._status.detail,
            "time": last / RATE,
            "held_from": self.audio.start / RATE,
            "level_db": round(decibels(float(latest @ latest) / max(1, len(latest))), 1),
            "spectrogram": spectrogram(self.audio.read(first, last)),
            "classes": len(decisions),
            "scores": [
                {
                    "label": label,
                    "score": round(decision.smoothed, 3),
                    "threshold": round(decision.threshold, 3),
                    "sounding": label in self._sounding,
                }
                for label, decision in decisions.items()
                if label in nearest
            ],
        }
