"""WAV headers, read without seeking, since the input may be a pipe."""

import re
import struct
from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

from foil_edge.audio.pcm import PcmFormat
from foil_edge.errors import FoilError

SIGNATURE_BYTES = 12
_MAX_HEADER_BYTES = 16 << 20
# Writers that cannot seek back state no length, or one just about 2 or 4 GiB.
_PLACEHOLDERS = (range(0x7FFF0000, 0x80000001), range(0xFFFF0000, 1 << 32))
_EXTENSIBLE = 0xFFFE
_ENCODING_OF_TAG_AND_BYTES = {
    (1, 1): "u8", (1, 2): "s16", (1, 3): "s24", (1, 4): "s32", (1, 8): "s64",
    (3, 4): "f32", (3, 8): "f64", (6, 1): "alaw", (7, 1): "mulaw",
}  # fmt: skip
_APPENDED_TAGS = (b"TAG", b"ID3", b"id3 ", b"APETAGEX", b"LIST")


@dataclass(frozen=True)
class Header:
    content: bytes  # all that comes before the samples
    pcm: PcmFormat | None  # None for a compressed WAV
    data_bytes: int | None  # as stated, which may be wrong
    trailing_bytes: int  # of the chunks after the samples, as stated

    def is_metadata(self, following: bytes) -> bool:
        """Whether the samples do end where stated. A recorder that loses power writes past that."""
        is_chunk = self.trailing_bytes >= 8 and re.match(rb"[\w ]{4}", following)
        return bool(is_chunk) or following.startswith(_APPENDED_TAGS)


def is_wav(start: bytes) -> bool:
    return start[:4] in (b"RIFF", b"RIFX", b"RF64", b"BW64") and b"WAVE".startswith(start[8:12])


def read_header(read: Callable[[int], bytes]) -> Header:
    """Read from a WAV's first byte up to its samples."""
    content = bytearray()

    def take(count: int) -> bytes:
        if len(content) + count > _MAX_HEADER_BYTES:
            raise FoilError("its WAV header is damaged")
        if len(piece := read(count)) < count:
            raise FoilError("cut off or damaged inside its WAV header")
        content.extend(piece)
        return piece

    order: Literal["big", "little"] = "big" if take(SIGNATURE_BYTES)[:4] == b"RIFX" else "little"
    riff_size, long_size, pcm = int.from_bytes(content[4:8], order), None, None
    while True:
        chunk = take(8)
        size = int.from_bytes(chunk[4:], order)
        if chunk[:4] == b"data":
            break
        body = take(size + size % 2)
        if chunk[:4] == b"ds64" and size >= 16:
            riff_size, long_size = struct.unpack_from("<qq", body)
        elif chunk[:4] == b"fmt " and size >= 16:
            pcm = _pcm_format(body, order == "big")
    if long_size is not None:
        size = long_size
    unknown = size <= 0 or (long_size is None and any(size in sizes for sizes in _PLACEHOLDERS))
    trailing_bytes = 8 + riff_size - len(content) - size - size % 2
    return Header(bytes(content), pcm, None if unknown else size, trailing_bytes)


def _pcm_format(fmt: bytes, big_endian: bool) -> PcmFormat | None:
    order = "<>"[big_endian]
    tag, channels, rate, frame_bytes, bits = struct.unpack_from(order + "HHI4xHH", fmt)
    if not channels or frame_bytes % channels:
        return None
    if (tag, bits, frame_bytes // channels) == (1, 24, 4):
        # arecord's S24_LE. Cool Edit marks floats the same way, but with a longer chunk.
        return PcmFormat(rate, channels, "s24_32", big_endian) if len(fmt) <= 18 else None
    if tag == _EXTENSIBLE and len(fmt) >= 28:
        (tag,) = struct.unpack_from(order + "I", fmt, 24)
    encoding = _ENCODING_OF_TAG_AND_BYTES.get((tag, frame_bytes // channels))
    return PcmFormat(rate, channels, encoding, big_endian) if encoding else None
