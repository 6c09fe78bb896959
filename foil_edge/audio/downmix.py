"""Several channels into one, without cancelling or weakening a microphone."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from foil_edge.audio.frontend import Floats
from foil_edge.errors import FoilError

MAX_CHANNELS = 64
# Full scale is 1. This passes float files scaled like 16-bit ones, and its spectrum fits float32.
PEAK = 2.0**16

# Microphone arrays append a loopback of their own playback. In 5.1 and 7.1 these are surrounds.
_LOOPBACK_CHANNELS = {6: 1, 8: 2}
_UNUSED_BELOW = 0.01  # of the strongest channel's power
_POWER_HALF_LIFE_S = 10.0
# Correlations with the strongest channel. Between the two, the polarity stays as it was.
_INVERTED_BELOW, _IN_PHASE_ABOVE = -0.8, 0.3
# Powers and correlations need no anti-aliasing, so they are measured on a few of the frames.
_ANALYSIS_RATE, _FILE_ANALYSIS_RATE = 500, 4000
_FIRST_ANALYSIS_FRAMES, _ANALYSIS_FRAMES = 32, 512


def check_channel(channel: int | None, channels: int) -> None:
    if not 1 <= channels <= MAX_CHANNELS:
        raise FoilError(f"audio must have 1 to {MAX_CHANNELS} channels, not {channels}")
    if channel is not None and channel > channels:
        raise FoilError(f"--channel is {channel}, but the source has only {channels}")


def to_float(frames: NDArray[Any]) -> tuple[Floats, float]:
    """A float32 copy, and the gain that makes its full scale 1. NaN and infinities become 0."""
    kind = frames.dtype.kind
    if kind == "f":
        if not float(np.vdot(frames, frames)) <= PEAK**2:  # one pass shows that all is in range
            frames = np.where(np.isfinite(frames), frames, 0).clip(-PEAK, PEAK)
        return frames.astype(np.float32), 1.0
    floats, full_scale = frames.astype(np.float32), 2.0 ** (8 * frames.itemsize - 1)
    if kind == "u":
        floats -= full_scale
    return floats, 1 / full_scale


class _Mix(NamedTuple):
    inverted: list[bool]
    channels: int  # this many are summed, from the first
    divisor: int


class Downmixer:
    """One `channel`, counted from 1, or else a mix of all.

    The mix of ordinary stereo is its mean. An inverted channel is subtracted, an unused one does
    not count in the divisor, and an array's loopback is left out.
    """

    def __init__(self, rate: int, channel: int | None = None) -> None:
        self._rate, self._channel = rate, channel
        self._stride = rate // _ANALYSIS_RATE | 1
        self._reset(1)

    def _reset(self, channels: int) -> None:
        check_channel(None, channels)
        self._microphones = channels - _LOOPBACK_CHANNELS.get(channels, 0)
        self._current = _Mix([False] * channels, self._microphones, self._microphones)
        self._powers = [0.0] * channels
        self._analysed: list[Floats] = []
        self._interval = self._until_update = _FIRST_ANALYSIS_FRAMES * self._stride
        self._started = False

    def push(self, frames: NDArray[Any]) -> Floats:
        """(samples, channels) -> (samples,), with no delay, and the same however it is cut up.

        The mix follows the audio so far. It is updated often at first, then once a second.
        """
        floats, gain = self._floats(frames)
        if floats.shape[1] == 1:
            return floats[:, 0] if gain == 1 else floats[:, 0] * gain
        parts = []
        if not self._started:  # leading digital silence says nothing about the channels
            sounding = np.flatnonzero(floats.any(axis=1))
            if not len(sounding):
                return np.zeros(len(floats), np.float32)
            parts.append(np.zeros(sounding[0], np.float32))
            floats, self._started = floats[sounding[0] :], True
        # An update seldom changes the mix, so the frames before it wait to be mixed with the rest.
        mixed_to = position = 0
        while (end := position + self._until_update) <= len(floats):
            self._analysed.append(floats[position:end][self._phase :: self._stride])
            mix = self._next_mix(np.concatenate(self._analysed), gain, self._interval)
            if mix != self._current:
                parts.append(self._mix(floats[mixed_to:end], gain))
                self._current, mixed_to = mix, end
            self._interval = min(2 * self._interval, _ANALYSIS_FRAMES * self._stride)
            self._analysed, self._until_update, position = [], self._interval, end
        self._analysed.append(floats[position + self._phase :: self._stride].copy())
        self._until_update -= len(floats) - position
        mono = self._mix(floats[mixed_to:], gain)
        return np.concatenate([*parts, mono]) if parts else mono

    def push_with_lookahead(self, frames: NDArray[Any]) -> Floats:
        """For a file's blocks: each is analysed first, so that no onset is mixed wrongly."""
        floats, gain = self._floats(frames)
        analysed = floats[:: self._rate // _FILE_ANALYSIS_RATE | 1]
        if floats.shape[1] > 1 and len(analysed) >= _FIRST_ANALYSIS_FRAMES:
            self._current = self._next_mix(analysed, gain, len(floats))
        return self._mix(floats, gain)

    @property
    def _phase(self) -> int:
        return self._until_update % self._stride

    def _floats(self, frames: NDArray[Any]) -> tuple[Floats, float]:
        if self._channel:
            check_channel(self._channel, frames.shape[1])
            frames = frames[:, self._channel - 1 : self._channel]
        if frames.shape[1] != len(self._powers):
            self._reset(frames.shape[1])
        return to_float(frames)

    def _mix(self, floats: Floats, gain: float) -> Floats:
        """Column by column: NumPy's own sums are many times slower along so short an axis."""
        inverted, count, divisor = self._current
        mono = floats[:, 0]
        for channel in range(1, count):
            same = inverted[channel] == inverted[0]
            mono = mono + floats[:, channel] if same else mono - floats[:, channel]
        if (gain := (-gain if inverted[0] else gain) / divisor) != 1:
            mono *= gain
        return mono

    def _next_mix(self, floats: Floats, gain: float, interval: int) -> _Mix:
        """`floats` are a sample of the last `interval` frames."""
        # Differences remove DC offsets. Lists are faster than NumPy for so few numbers.
        steps = floats[1:] - floats[:-1]
        covariance, count = (steps.T @ steps).tolist(), len(steps)
        energies = [row[channel] for channel, row in enumerate(covariance)]
        decay = 0.5 ** (interval / self._rate / _POWER_HALF_LIFE_S)
        self._powers = powers = [
            max(decay * power, energy * gain**2 / count)
            for power, energy in zip(self._powers, energies, strict=True)
        ]
        if not any(powers):
            return self._current
        # Where only the last channels ever held a signal, they are no loopback.
        mixed = self._microphones if any(powers[: self._microphones]) else len(powers)
        floor = _UNUSED_BELOW * max(powers[:mixed])
        strongest = energies.index(max(energies[:mixed]))
        inverted = self._current.inverted.copy()
        for channel, product in enumerate(covariance[strongest]):
            norm = (energies[channel] * energies[strongest]) ** 0.5
            if not _INVERTED_BELOW * norm <= product <= _IN_PHASE_ABOVE * norm:
                inverted[channel] = inverted[strongest] != (product < 0)
        return _Mix(inverted, mixed, sum(power >= floor for power in powers[:mixed]))
