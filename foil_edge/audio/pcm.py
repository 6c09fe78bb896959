"""Uncompressed samples, raw or from a WAV. FFmpeg waits for 64 KiB of a pipe: 2 s at 16 kHz."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from foil_edge.audio.downmix import check_channel
from foil_edge.audio.resample import check_rate


def _g711(alaw: bool) -> NDArray[np.int16]:
    """The 16-bit value of each code, by ITU-T G.711."""
    codes = np.arange(256)
    bits = codes ^ (0x55 if alaw else 0xFF)
    exponent, mantissa = bits >> 4 & 7, bits & 15
    if alaw:
        magnitude = (16 * mantissa + 8 + 256 * (exponent > 0)) << np.maximum(exponent - 1, 0)
    else:
        magnitude = ((8 * mantissa + 132) << exponent) - 132
    return np.where(codes & 0x80, magnitude, -magnitude).astype(np.int16)


_COMPANDED = {"alaw": _g711(True), "mulaw": _g711(False)}
# Each has a NumPy type and a size in bytes. `s24_32` is ALSA's S24: the low three bytes of four.
_ENCODINGS = {
    "u8": ("u1", 1), "alaw": ("u1", 1), "mulaw": ("u1", 1), "s16": ("i2", 2), "s24": ("i4", 3),
    "s24_32": ("i4", 4), "s32": ("i4", 4), "s64": ("i8", 8), "f32": ("f4", 4), "f64": ("f8", 8),
}  # fmt: skip


@dataclass(frozen=True)
class PcmFormat:
    rate: int
    channels: int
    encoding: str
    big_endian: bool = False

    def __post_init__(self) -> None:
        check_rate(self.rate)
        check_channel(None, self.channels)

    @cached_property
    def frame_bytes(self) -> int:
        return self.channels * _ENCODINGS[self.encoding][1]

    @cached_property
    def _dtype(self) -> np.dtype[Any]:
        return np.dtype("<>"[self.big_endian] + _ENCODINGS[self.encoding][0])

    def decode(self, content: bytes) -> NDArray[Any]:
        """The whole frames in `content`, in a type that they fill: (samples, channels)."""
        count = len(content) // self.frame_bytes * self.channels
        samples: NDArray[Any]
        if self.encoding == "s24":
            padded = np.zeros((count, 4), np.uint8)
            high_bytes = padded[:, :3] if self.big_endian else padded[:, 1:]
            high_bytes[:] = np.frombuffer(content, np.uint8, 3 * count).reshape(-1, 3)
            samples = padded.view(self._dtype)
        else:
            samples = np.frombuffer(content, self._dtype, count)
        if self.encoding == "s24_32":
            samples = samples << 8
        elif self.encoding in _COMPANDED:
            samples = _COMPANDED[self.encoding][samples]
        return samples.reshape(-1, self.channels)
