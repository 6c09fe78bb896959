"""Decoded audio in any format, which may change midway, as 32 kHz mono."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from foil_edge.audio.downmix import Downmixer
from foil_edge.audio.frontend import RATE, Floats
from foil_edge.audio.resample import Resampler

_ALAW_SILENCE = 8  # A-law has no zero. Its two smallest codes decode to plus and minus this.


class Chunk(NamedTuple):
    rate: int
    frames: NDArray[Any]  # (samples, channels)
    lost_s: float = 0.0  # missing just before these frames


def _is_alaw_silence(frames: NDArray[Any]) -> bool:
    return (
        len(frames) >= 8
        and abs(frames.item(0)) == _ALAW_SILENCE
        and frames.dtype == np.int16
        and bool((np.abs(frames) == _ALAW_SILENCE).all())
    )


class Converter:
    """`lookahead` is for files, which come in long blocks."""

    def __init__(self, channel: int | None = None, lookahead: bool = False) -> None:
        self._channel, self._lookahead = channel, lookahead
        self._start(RATE)

    def _start(self, rate: int) -> None:
        self._rate, self._resampler = rate, Resampler(rate)
        downmixer = Downmixer(rate, self._channel)
        self._downmix = downmixer.push_with_lookahead if self._lookahead else downmixer.push

    def push(self, rate: int, frames: NDArray[Any]) -> Floats:
        """What is ready so far, which may be nothing."""
        if rate != self._rate:
            rest = self.finish()
            self._start(rate)
            return np.concatenate([rest, self.push(rate, frames)])
        if _is_alaw_silence(frames):
            frames = np.zeros_like(frames)
        return self._resampler.push(self._downmix(frames))

    def finish(self) -> Floats:
        return self._resampler.finish()
