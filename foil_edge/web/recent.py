"""The last minutes of one source's audio, in memory only, and spectrograms for the page."""

import threading

import numpy as np

from foil_edge.audio.frontend import PANNS, RATE, Floats

KEPT_S = 300
COLUMN_FRAMES = 4
COLUMN_SAMPLES = COLUMN_FRAMES * PANNS.frame_samples
_DARKEST_DB, _BRIGHTEST_DB = -70.0, 20.0


def spectrogram(samples: Floats) -> bytes:
    """A byte for each of 64 mel bands, from low to high, for each 40 ms."""
    columns = len(samples) // COLUMN_SAMPLES
    if not columns:
        return b""
    log_mels = PANNS.log_mel(samples)[: columns * COLUMN_FRAMES]
    # Frames that reach into the padding would draw a streak wherever two pieces meet.
    log_mels[:2], log_mels[-1] = log_mels[2], log_mels[-2]
    peaks_db = log_mels.reshape(columns, COLUMN_FRAMES, -1).max(axis=1)
    return np.interp(peaks_db, (_DARKEST_DB, _BRIGHTEST_DB), (0, 255)).astype(np.uint8).tobytes()


class RecentAudio:
    """A ring of 16-bit samples. Positions count the gaps too, which read as silence."""

    def __init__(self, kept_s: float = KEPT_S) -> None:
        self._ring = np.zeros(round(kept_s * RATE), np.int16)
        self._lock = threading.Lock()  # held only to copy
        self.end = 0

    @property
    def start(self) -> int:
        return max(0, self.end - len(self._ring))

    def append(self, samples: Floats) -> None:
        pcm = np.rint(samples[-len(self._ring) :] * 32768).clip(-32768, 32767)
        with self._lock:
            self.end += len(samples)
            at = (self.end - len(pcm)) % len(self._ring)
            fitting = min(len(pcm), len(self._ring) - at)
            self._ring[at : at + fitting] = pcm[:fitting]
            self._ring[: len(pcm) - fitting] = pcm[fitting:]

    def skip_to(self, position: int) -> None:
        with self._lock:
            lost = min(max(0, position - self.end), len(self._ring))
            at = self.end % len(self._ring)
            self._ring[at : at + lost] = 0
            self._ring[: max(0, at + lost - len(self._ring))] = 0
            self.end = position

    def read(self, first: int, last: int) -> Floats:
        """As much of that span as is held."""
        with self._lock:
            first = max(first, self.start)
            count, at = max(0, min(last, self.end) - first), first % len(self._ring)
            before_wrap = self._ring[at : at + count]
            pcm = np.concatenate((before_wrap, self._ring[: count - len(before_wrap)]))
        return pcm * np.float32(1 / 32768)
