"""Telling a muted source from a quiet room."""

from foil_edge.appliance.messages import State
from foil_edge.audio.frontend import RATE, Floats

MUTED_AFTER_S = 3.0


class MuteDetector:
    """Only digital silence counts, since a good microphone's noise may be below any threshold."""

    def __init__(self) -> None:
        self._silent_samples = 0

    def state_after(self, samples: Floats) -> State:
        sounding = len(samples) and (samples[-1] or samples.any())
        self._silent_samples = 0 if sounding else self._silent_samples + len(samples)
        return "muted" if self._silent_samples >= MUTED_AFTER_S * RATE else "listening"
