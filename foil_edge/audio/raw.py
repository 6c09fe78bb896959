"""Samples with no header, from a file or a pipe."""

from collections.abc import Iterable, Iterator
from functools import partial
from io import RawIOBase

import numpy as np

from foil_edge.audio.frontend import Floats
from foil_edge.audio.resample import Resampler, to_mono

# What a pipe holds. A larger buffer would come fresh from the kernel at every read.
PIECE_BYTES = 1 << 16

_SAMPLE_TYPES = {"s16le": "<i2", "s32le": "<i4", "f32le": "<f4"}


def whole_frames(pieces: Iterable[bytes], frame_bytes: int) -> Iterator[bytes]:
    """The same bytes, cut only between frames. A torn last frame is dropped."""
    held = b""
    for piece in pieces:
        held += piece
        if whole := len(held) - len(held) % frame_bytes:
            yield held[:whole]
            held = held[whole:]


def raw_blocks(file: RawIOBase, rate: int, channels: int, sample_format: str) -> Iterator[Floats]:
    """32 kHz mono samples. `file` is unbuffered, so a read gives what has arrived."""
    sample_type, resampler = np.dtype(_SAMPLE_TYPES[sample_format]), Resampler(rate)
    pieces = iter(partial(file.read, PIECE_BYTES), b"")
    for content in whole_frames(pieces, channels * sample_type.itemsize):
        yield resampler.push(to_mono(np.frombuffer(content, sample_type).reshape(-1, channels)))
    yield resampler.finish()
