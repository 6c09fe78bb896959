"""The log-mel front end of PANNs and the DCASE baseline, for training and device alike."""

import threading
from collections.abc import Iterable, Iterator

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float32]

RATE = 32_000
FFT_SAMPLES = 1024
FRAME_SAMPLES = 320
FRAMES_PER_S = RATE // FRAME_SAMPLES
BANDS = 64
LOW_HZ, HIGH_HZ = 50, 14_000
SILENCE_DB = -100.0

_EDGE = FFT_SAMPLES // 2
_NO_FRAMES = np.empty((0, BANDS), np.float32)
_BATCH_FRAMES = 32  # keeps the spectra in cache
# The transform is in double precision: in single, bands far under a loud one are 0.04 dB off.
_HANN = np.hanning(FFT_SAMPLES + 1)[:-1]


def _band_edges_hz() -> NDArray[np.float64]:
    """Evenly spaced on Slaney's scale: linear up to 1 kHz (15 mel) and then logarithmic."""
    mels = np.linspace(LOW_HZ * 0.015, 15 + 27 * np.log(HIGH_HZ / 1000) / np.log(6.4), BANDS + 2)
    return np.where(mels < 15, mels / 0.015, 1000 * 6.4 ** ((mels - 15) / 27))


def mel_filters() -> Floats:
    """Triangles of equal area: (bands, FFT bins)."""
    hz, edges = np.fft.rfftfreq(FFT_SAMPLES, 1 / RATE), _band_edges_hz()
    corners = np.lib.stride_tricks.sliding_window_view(edges, 3)
    return np.array([np.interp(hz, at, [0, 2 / (at[2] - at[0]), 0]) for at in corners], np.float32)


def _filter_blocks() -> Iterator[tuple[slice, slice, Floats]]:
    """The filters without most of their zeros, as (bands, bins, weights).

    Each block's product is also too small for BLAS to wake its threads for.
    """
    filters = mel_filters()
    for bands in (slice(0, 32), slice(32, 48), slice(48, BANDS)):
        used = np.flatnonzero(filters[bands].any(axis=0))
        bins = slice(used[0], used[-1] + 1)
        yield bands, bins, filters[bands, bins].T.copy()


_FILTER_BLOCKS = list(_filter_blocks())


def _whole_frames(padded: Floats) -> int:
    return max(0, (len(padded) - FFT_SAMPLES) // FRAME_SAMPLES + 1)


class _Scratch(threading.local):
    """Fresh arrays of this size come from the kernel, which takes longer than the arithmetic."""

    def __init__(self) -> None:
        self.windowed = np.empty((_BATCH_FRAMES, FFT_SAMPLES))
        self.spectra = np.empty((_BATCH_FRAMES, FFT_SAMPLES // 2 + 1), np.complex64)


_scratch = _Scratch()


def _frames(padded: Floats, count: int) -> Floats:
    """The first frames of contiguous samples, in decibels: (count, bands)."""
    strides = (FRAME_SAMPLES * padded.itemsize, padded.itemsize)
    pieces: Floats = np.ndarray((count, FFT_SAMPLES), np.float32, padded, 0, strides)
    mel = np.empty((count, BANDS), np.float32)
    for start in range(0, count, _BATCH_FRAMES):
        rows = mel[start : start + _BATCH_FRAMES]
        windowed, spectra = _scratch.windowed[: len(rows)], _scratch.spectra[: len(rows)]
        windowed[:] = pieces[start : start + _BATCH_FRAMES]
        windowed *= _HANN
        spectra[:] = np.fft.rfft(windowed)
        powers = np.abs(spectra)
        powers *= powers
        for bands, bins, weights in _FILTER_BLOCKS:
            np.matmul(powers[:, bins], weights, out=rows[:, bands])
    return decibels(mel)


def decibels(mel: Floats) -> Floats:
    return 10 * np.log10(np.maximum(mel, np.float32(10 ** (SILENCE_DB / 10))))


def power(log_mels: Floats) -> Floats:
    return np.exp(log_mels * np.float32(np.log(10) / 10))


def log_mel(samples: Floats) -> Floats:
    """Centred frames of 32 kHz mono samples: (len // 320 + 1, 64), in decibels."""
    padded = np.pad(samples.astype(np.float32, copy=False), _EDGE, mode="reflect")
    return _frames(padded, _whole_frames(padded))


class FrontEnd:
    """`log_mel` of samples that arrive in pieces. A frame is ready 16 ms after its centre.

    Frames come in whole groups, each a multiple of 32. So every frame has the same place in the
    same batch, and the very same value, however the samples are cut up.
    """

    def __init__(self, group_frames: int = _BATCH_FRAMES) -> None:
        self._group_frames = group_frames
        self._pending: Floats = np.empty(0, np.float32)
        self._started = False

    def push(self, samples: Floats) -> Floats:
        """The groups that `samples` complete: (frames, bands)."""
        pending = np.concatenate((self._pending, samples), dtype=np.float32)
        if not self._started and len(pending) > _EDGE:
            pending, self._started = np.pad(pending, (_EDGE, 0), mode="reflect"), True
        count = _whole_frames(pending) // self._group_frames * self._group_frames
        self._pending = pending[count * FRAME_SAMPLES :].copy()
        return _frames(pending, count) if count else _NO_FRAMES

    def finish(self) -> Floats:
        """The remaining frames. The last of them reach past the end of the samples."""
        if not self._started:
            return log_mel(self._pending) if len(self._pending) else _NO_FRAMES
        padded = np.pad(self._pending, (0, _EDGE), mode="reflect")
        return _frames(padded, _whole_frames(padded))


def log_mel_pieces(blocks: Iterable[Floats]) -> Iterator[Floats]:
    """`log_mel` of a recording that need not fit in memory."""
    front_end = FrontEnd()
    yield from map(front_end.push, blocks)
    yield front_end.finish()


def level_db(frames: Floats) -> Floats:
    """Each frame's power summed over the bands: (..., frames, bands) -> (..., frames)."""
    return 10 * np.log10(power(frames).sum(axis=-1))


def a_weighted(frames: Floats) -> Floats:
    """As the ear hears them, which discounts the rumble that fills most rooms (IEC 61672)."""
    square = _band_edges_hz()[1:-1] ** 2
    poles = (
        (square + 20.6**2)
        * np.sqrt((square + 107.7**2) * (square + 737.9**2))
        * (square + 12194**2)
    )
    return frames + (20 * np.log10((12194 * square) ** 2 / poles) + 2).astype(np.float32)
