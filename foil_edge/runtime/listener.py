"""Samples in; scores and events out."""

from collections import deque
from collections.abc import Callable

import numpy as np

from foil_edge.audio.downmix import Downmixer
from foil_edge.audio.frontend import RATE, Floats, LogMelStream
from foil_edge.audio.resample import Resampler
from foil_edge.runtime.energy_gate import EnergyGate
from foil_edge.runtime.events import EventDetector
from foil_edge.runtime.messages import Decision, Event, EventEnd, Scores
from foil_edge.runtime.model import Model
from foil_edge.runtime.rules import Rules
from foil_edge.runtime.stream import Stream

Result = Scores | Event | EventEnd

# Waking takes a window's worth of steps at once. With more work a step than this, a small board
# would still be catching up when the event was due.
MOST_MACS_TO_REST = 400_000_000


class Listener:
    """Follows one recording. How its samples are cut into pieces changes nothing."""

    def __init__(
        self,
        model: Model,
        rules: Rules | None = None,
        scores: bool = False,
        start_s: float = 0.0,
        rate: int = RATE,
        on_hop: Callable[[float, Floats], None] | None = None,
    ) -> None:
        """With `scores`, every hop is scored and reported. Without, the networks rest in quiet.

        `on_hop` is given each hop's time and logits, so the networks never rest under it either.
        """
        self._on_hop = on_hop
        self.model, self._scores, self._rate = model, scores, rate
        self._stream, self._downmixer = Stream(model), Downmixer(rate)
        self._detector = EventDetector(model.head, rules or Rules(), model.hop_s)
        self.event_classes = self._detector.classes  # those that may raise events
        self._energy_gate = EnergyGate(round(model.window_s / model.hop_s))
        step_macs = sum(network.each_hop.macs for network in model.manifest.networks)
        self._may_rest = not (scores or on_hop) and step_macs <= MOST_MACS_TO_REST
        # Hops that the networks have yet to see. Any older ones would leave no trace in the state.
        self._skipped: deque[Floats] = deque(maxlen=self._stream.memory_hops)
        self.latest_hop: tuple[float, Floats] = start_s, np.empty(0, np.float32)  # and its logits
        self._begin(start_s)

    def _begin(self, start_s: float) -> None:
        # Times come from these counts, never from sums of floats, so they cannot drift.
        self._start_s, self._samples, self._hops = start_s, 0, 0
        self._resampler = Resampler(self._rate)
        self._log_mels = LogMelStream(self.model.front_end, self._stream.hop_frames)
        self._skipped.clear()
        for part in self._stream, self._energy_gate:
            part.reset()

    @property
    def time_s(self) -> float:
        return self._start_s + self._samples / self._rate

    @property
    def latest(self) -> dict[str, float]:
        """The classes' scores at the newest hop that was scored."""
        head, (_, logits) = self.model.head, self.latest_hop
        return head.named(head.scores(logits)) if len(logits) else {}

    def decisions(self) -> dict[str, Decision]:
        """For each class that may raise events, at the newest hop that was scored."""
        return self._detector.decisions()

    def push(self, samples: Floats) -> list[Result]:
        """Take samples, (samples,) or (samples, channels), and return what they bring about."""
        samples = np.asarray(samples)
        mono = self._downmixer.push(samples[:, None] if samples.ndim == 1 else samples)
        self._samples += len(mono)
        return self._take(self._log_mels.push(self._resampler.push(mono)))

    def skip(self, lost_s: float) -> list[Result]:
        """Note a gap in the audio. No event and no state spans it."""
        self._begin(self.time_s + lost_s)
        return [*self._detector.tracker.reset()]

    def finish(self) -> list[Result]:
        """Score the last whole hop, and end the events that are still open."""
        messages = self._take(self._log_mels.push(self._resampler.finish()))
        return messages + self._take(self._log_mels.finish()) + self.skip(0)

    def _take(self, frames: Floats) -> list[Result]:
        size = self._stream.hop_frames
        ends = range(size, len(frames) + 1, size)
        return [message for end in ends for message in self._hop(frames[end - size : end])]

    def _hop(self, hop: Floats) -> list[Result]:
        self._hops += 1
        if self._energy_gate.stays_closed(hop):
            self._skipped.append(hop)
            return []
        while self._skipped:
            self._stream.step(self._skipped.popleft())
        time_s = round(self._start_s + self._hops * self.model.hop_s, 3)
        self.latest_hop = time_s, self.model.logits(self._stream.step(hop))
        events = self._detector.step(*self.latest_hop)
        if self._on_hop:
            self._on_hop(*self.latest_hop)
        if self._may_rest:
            self._energy_gate.observe(hop, self._detector.tracker.idle)
        if self._scores:
            return [Scores(time_s, self.latest, self.decisions()), *events]
        return [*events]
