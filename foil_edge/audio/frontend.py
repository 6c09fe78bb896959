"""Log-mel front ends, for training and device alike. Each backbone names the one that it takes."""

import threading
from collections.abc import Iterable, Iterator
from functools import cached_property
from typing import Any, Literal

import msgspec
import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float32]

RATE = 32_000  # every source is resampled to this

_BATCH_FRAMES = 32  # keeps the spectra in cache


def db_to_power(levels_db: Floats) -> Floats:
    return np.exp(levels_db * np.float32(np.log(10) / 10))


def level_db(log_mels: Floats) -> Floats:
    """Each frame's power summed over the bands: (..., frames, bands) -> (..., frames)."""
    return 10 * np.log10(db_to_power(log_mels).sum(axis=-1))


class _Buffers(threading.local):
    """Fresh arrays of this size come from the kernel, which takes longer than the arithmetic."""

    def __init__(self, fft_samples: int, dtype: np.dtype[Any]) -> None:
        self.windowed = np.zeros((_BATCH_FRAMES, fft_samples), dtype)
        self.spectra = np.empty((_BATCH_FRAMES, fft_samples // 2 + 1), np.complex64)


class FrontEnd(msgspec.Struct, frozen=True, dict=True):
    """Samples to log-mels in decibels, in centred frames. The defaults are those of PANNs."""

    sample_rate: int = RATE
    fft_samples: int = 1024
    frame_samples: int = 320
    bands: int = 64
    low_hz: int = 50
    high_hz: int = 14_000
    floor_db: float = -100.0
    method: str = "periodic Hann, centred, reflect padding, power, Slaney mel and norm, 10 log10"
    hann_samples: int = 1024
    periodic: bool = True
    pre_emphasis: float = 0.0
    mel_scale: Literal["slaney", "kaldi"] = "slaney"
    adds_floor: bool = False  # to the power, which is otherwise clamped to it

    @property
    def frames_per_s(self) -> int:
        return self.sample_rate // self.frame_samples

    def frames_in(self, seconds: float) -> int:
        return round(seconds * self.frames_per_s)

    def samples_in(self, seconds: float) -> int:
        return self.frames_in(seconds) * self.frame_samples

    def window_frames(self, window_s: float) -> int:
        """There is a frame at each end, unless pre-emphasis has used up the last sample."""
        return self.frames_in(window_s) + (not self.pre_emphasis)

    def silence(self, frames: int) -> Floats:
        return np.full((frames, self.bands), self.floor_db, np.float32)

    def to_decibels(self, mel: Floats) -> Floats:
        floor = np.float32(10 ** (self.floor_db / 10))
        return 10 * np.log10(mel + floor if self.adds_floor else np.maximum(mel, floor))

    def to_power(self, log_mels: Floats) -> Floats:
        """Digital silence becomes zero, so that it stays silent under any gain."""
        floor = db_to_power(np.array([self.floor_db], np.float32))
        return np.maximum(db_to_power(log_mels) - floor, 0)

    @cached_property
    def band_edges_hz(self) -> NDArray[np.float64]:
        if self.mel_scale == "kaldi":
            return np.geomspace(700 + self.low_hz, 700 + self.high_hz, self.bands + 2) - 700
        # Slaney's scale is linear up to 1 kHz, which is 15 mel, and then logarithmic.
        highest = 15 + 27 * np.log(self.high_hz / 1000) / np.log(6.4)
        mels = np.linspace(self.low_hz * 0.015, highest, self.bands + 2)
        return np.where(mels < 15, mels / 0.015, 1000 * 6.4 ** ((mels - 15) / 27))

    @property
    def band_centres_hz(self) -> NDArray[np.float64]:
        return self.band_edges_hz[1:-1]

    @cached_property
    def mel_filters(self) -> Floats:
        """(bands, FFT bins). Slaney's triangles have equal areas, and Kaldi's equal heights."""
        bins, edges = np.fft.rfftfreq(self.fft_samples, 1 / self.sample_rate), self.band_edges_hz
        heights = 2 / (edges[2:] - edges[:-2])
        if self.mel_scale == "kaldi":
            bins, edges, heights = np.log1p(bins / 700), np.log1p(edges / 700), np.ones(self.bands)
        corners = np.lib.stride_tricks.sliding_window_view(edges, 3)
        triangles = np.array([np.interp(bins, at, [0, 1, 0]) for at in corners])
        return (triangles * heights[:, None]).astype(np.float32)

    @cached_property
    def _filter_blocks(self) -> list[tuple[slice, slice, Floats]]:
        """The filters without most of their zeros, as (bands, bins, weights).

        Each block's product is also too small for BLAS to wake its threads for.
        """
        quarter, blocks = self.bands // 4, []
        for first, last in (0, 2 * quarter), (2 * quarter, 3 * quarter), (3 * quarter, self.bands):
            used = np.flatnonzero(self.mel_filters[first:last].any(axis=0))
            bins = slice(used[0], used[-1] + 1)
            blocks.append((slice(first, last), bins, self.mel_filters[first:last, bins].T.copy()))
        return blocks

    @cached_property
    def _hann(self) -> NDArray[Any]:
        """For a whole batch, and with the gain that the FFT takes out: (frames, FFT samples).

        Over a low floor, single precision would leave bands far under a loud one 0.04 dB off.
        """
        hann = np.zeros((_BATCH_FRAMES, self.fft_samples))
        window = np.hanning(self.hann_samples + self.periodic)[: self.hann_samples]
        hann[:, : self.hann_samples] = self.fft_samples * window
        return hann.astype(np.float64 if self.floor_db < -60 else np.float32)

    @cached_property
    def _buffers(self) -> _Buffers:
        return _Buffers(self.fft_samples, self._hann.dtype)

    def __reduce__(self) -> tuple[type, tuple[Any, ...]]:
        return FrontEnd, msgspec.structs.astuple(self)  # without the buffers

    def whole_frames(self, padded: Floats) -> int:
        return max(0, (len(padded) - self.hann_samples) // self.frame_samples + 1)

    def emphasized(self, samples: Floats) -> Floats:
        """With pre-emphasis, this is one sample shorter."""
        if not self.pre_emphasis:
            return samples
        return samples[1:] - np.float32(self.pre_emphasis) * samples[:-1]

    def frames(self, padded: Floats, count: int) -> Floats:
        """The first frames of contiguous samples that are emphasized and padded: (count, bands)."""
        strides = (self.frame_samples * padded.itemsize, padded.itemsize)
        pieces: Floats = np.ndarray((count, self.hann_samples), np.float32, padded, 0, strides)
        mel, buffers = np.empty((count, self.bands), np.float32), self._buffers
        for start in range(0, count, _BATCH_FRAMES):
            batch = mel[start : start + _BATCH_FRAMES]
            windowed, spectra = buffers.windowed[: len(batch)], buffers.spectra[: len(batch)]
            windowed[:, : self.hann_samples] = pieces[start : start + _BATCH_FRAMES]
            windowed *= self._hann[: len(batch)]
            # Without a norm, NumPy 2 transforms in double precision, which is much slower.
            spectra[:] = np.fft.rfft(windowed, norm="forward")
            powers = np.abs(spectra)
            powers *= powers
            for bands, bins, weights in self._filter_blocks:
                np.matmul(powers[:, bins], weights, out=batch[:, bands])
        return self.to_decibels(mel)

    def log_mel(self, samples: Floats) -> Floats:
        """(samples,) -> (frames, bands)."""
        return np.concatenate(list(self.log_mel_pieces([samples])))

    def log_mel_pieces(self, blocks: Iterable[Floats]) -> Iterator[Floats]:
        """`log_mel` of a recording that need not fit in memory."""
        stream = LogMelStream(self)
        yield from map(stream.push, blocks)
        yield stream.finish()


class LogMelStream:
    """`log_mel` of samples that arrive in pieces.

    Frames come in whole groups, each a multiple of 32. So every frame has the same place in the
    same batch, and the very same value, however the samples are cut up.
    """

    def __init__(self, front_end: FrontEnd, group_frames: int = _BATCH_FRAMES) -> None:
        self._front_end, self._group_frames = front_end, group_frames
        self._edge, self._no_frames = front_end.hann_samples // 2, front_end.silence(0)
        self._pending: Floats = np.empty(0, np.float32)
        self._last_sample = self._pending
        self._started = False

    def push(self, samples: Floats) -> Floats:
        """The groups that `samples` complete: (frames, bands)."""
        front_end = self._front_end
        if front_end.pre_emphasis:
            samples = np.concatenate((self._last_sample, samples), dtype=np.float32)
            self._last_sample = samples[-1:]
        pending = np.concatenate((self._pending, front_end.emphasized(samples)), dtype=np.float32)
        if not self._started and len(pending) > self._edge:
            pending, self._started = np.pad(pending, (self._edge, 0), mode="reflect"), True
        count = front_end.whole_frames(pending) // self._group_frames * self._group_frames
        self._pending = pending[count * front_end.frame_samples :].copy()
        return front_end.frames(pending, count) if count else self._no_frames

    def finish(self) -> Floats:
        """The remaining frames. The last of them reach past the end of the samples."""
        if not len(self._pending):
            return self._front_end.silence(len(self._last_sample))
        padded = np.pad(self._pending, (0 if self._started else self._edge, self._edge), "reflect")
        return self._front_end.frames(padded, self._front_end.whole_frames(padded))


PANNS = FrontEnd()
EFFICIENTAT = FrontEnd(
    bands=128,
    low_hz=0,
    high_hz=15_000,
    floor_db=-50.0,
    method="pre-emphasis, symmetric Hann, centred, reflect padding, power, Kaldi mel, 10 log10",
    hann_samples=800,
    periodic=False,
    pre_emphasis=0.97,
    mel_scale="kaldi",
    adds_floor=True,
)
FrontEndName = Literal["panns", "efficientat"]
FRONT_ENDS: dict[FrontEndName, FrontEnd] = {"panns": PANNS, "efficientat": EFFICIENTAT}
