"""The one decoder: files and pipes, as blocks of 32 kHz mono samples."""

import sys
from collections.abc import Generator, Iterable, Iterator
from contextlib import nullcontext
from itertools import groupby
from pathlib import Path
from typing import BinaryIO

import numpy as np

from foil_edge.audio.containers import file_chunks
from foil_edge.audio.convert import Chunk, Converter
from foil_edge.audio.frontend import Floats
from foil_edge.audio.headers import SIGNATURE_BYTES, Header, is_wav, read_header
from foil_edge.audio.ogg import OggLink
from foil_edge.audio.pcm import PcmFormat
from foil_edge.audio.reader import PIECE_BYTES, NamelessFile, Reader
from foil_edge.audio.timestamps import GapTracker
from foil_edge.console import printable, say
from foil_edge.errors import FoilError


def read_audio(path: Path) -> Floats:
    """A whole file at once: (samples,)."""
    return np.concatenate(list(read_blocks(path)))


def read_blocks(
    source: Path | BinaryIO,
    channel: int | None = None,
    raw: PcmFormat | None = None,
    name: str = "standard input",
) -> Iterator[Floats]:
    """A file in blocks of about a second, or a pipe's audio as it arrives. No block is empty.

    Dropouts become silence, and one line on standard error says what was missing. `raw` is the
    format of an input that has no header. `name` is what messages call an open file.
    """
    name = printable(str(source) if isinstance(source, Path) else name)
    tracker, empty = GapTracker(), True
    try:
        with source.open("rb") if isinstance(source, Path) else nullcontext(source) as file:
            chunks = _until_damaged(_chunks(file, raw, tracker, name), tracker)
            for block in _converted(chunks, channel, file.seekable()):
                if len(block):
                    empty = False
                    yield block
        if empty:
            raise FoilError("it is empty: there are no samples after its header")
    except FoilError as error:
        raise FoilError(f"{name}: {error}") from error
    except OSError as error:
        raise FoilError(f"{name}: {error.strerror or error}") from error
    if summary := tracker.summary():
        say(f"{name}: {summary}.")


def _converted(chunks: Iterable[Chunk], channel: int | None, is_file: bool) -> Iterator[Floats]:
    converter = Converter(channel, lookahead=is_file)
    for rate, frames, lost_s in _in_seconds(chunks) if is_file else chunks:
        if lost_s:
            # Through the resampler, which holds the end of the audio before the gap.
            for left in range(round(lost_s * rate), 0, -rate):
                yield converter.push(rate, np.zeros((min(left, rate), frames.shape[1]), np.int16))
        yield converter.push(rate, frames)
    yield converter.finish()


def _until_damaged(chunks: Iterable[Chunk], tracker: GapTracker) -> Iterator[Chunk]:
    """Damage is an error only if no audio came before it."""
    try:
        yield from chunks
    except FoilError as error:
        if not tracker.decoded_s:
            raise
        tracker.stopped_by = str(error)


def _in_seconds(chunks: Iterable[Chunk]) -> Iterator[Chunk]:
    """Short chunks joined, though never across a gap or a change of format."""

    def joined(held: list[Chunk]) -> Chunk:
        return held[0]._replace(frames=np.concatenate([chunk.frames for chunk in held]))

    for _, alike in groupby(chunks, lambda c: (c.rate, c.frames.shape[1], c.frames.dtype)):
        held: list[Chunk] = []
        count = 0
        for chunk in alike:
            if held and (chunk.lost_s or count >= chunk.rate):
                yield joined(held)
                held, count = [], 0
            held.append(chunk)
            count += len(chunk.frames)
        yield joined(held)


def _chunks(
    file: BinaryIO, raw: PcmFormat | None, tracker: GapTracker, name: str
) -> Iterator[Chunk]:
    reader = Reader(file)
    if not (start := reader.peek(SIGNATURE_BYTES)):
        raise FoilError("it is empty")
    if raw and not (is_wav(start) or start.startswith((b"fLaC", b"OggS"))):
        yield from _pcm_chunks(reader, raw, tracker)
        return
    header = read_header(reader.read_fully) if is_wav(start) else None
    if raw and not (header and header.pcm == raw):
        say(f"{name} has a header, so --rate, --channels and --sample-format are ignored.")
    if start.startswith(b"OggS"):
        while reader.peek(4) == b"OggS":
            tracker.origin_s = None
            yield from file_chunks(OggLink(reader), start, None, tracker)
        return
    while header and header.pcm:
        header = yield from _wav_chunks(reader, header, header.pcm, tracker)
        if header is None:
            return
    reader.unread(header.content if header else b"")
    rest = NamelessFile(file) if file.seekable() and not tracker.decoded_s else reader
    yield from file_chunks(rest, start, header, tracker)


def _wav_chunks(
    reader: Reader, header: Header, pcm: PcmFormat, tracker: GapTracker
) -> Generator[Chunk, None, Header | None]:
    """The samples after `header`, whatever length it states. Returns a joined WAV's header."""
    if header.data_bytes is not None:
        stated_bytes = header.data_bytes - header.data_bytes % pcm.frame_bytes
        if (
            read_bytes := (yield from _pcm_chunks(reader, pcm, tracker, stated_bytes))
        ) < stated_bytes:
            tracker.missing_at_end_s = (stated_bytes - read_bytes) / pcm.frame_bytes / pcm.rate
            return None
        padding_bytes = header.data_bytes - stated_bytes + header.data_bytes % 2
        following = reader.peek(padding_bytes + SIGNATURE_BYTES)[padding_bytes:]
        if is_wav(following) or header.is_metadata(following):
            reader.skip(padding_bytes + (0 if is_wav(following) else header.trailing_bytes))
            return read_header(reader.read_fully) if is_wav(reader.peek(SIGNATURE_BYTES)) else None
        if len(following) < SIGNATURE_BYTES:
            return None
    yield from _pcm_chunks(reader, pcm, tracker)
    return None


def _pcm_chunks(
    reader: Reader, pcm: PcmFormat, tracker: GapTracker, max_bytes: int = sys.maxsize
) -> Generator[Chunk, None, int]:
    """Returns the count of bytes read. A torn last frame is dropped."""
    held, read_bytes, frame_bytes = b"", 0, pcm.frame_bytes
    piece_bytes = min(PIECE_BYTES, pcm.rate * frame_bytes)
    while piece := reader.read(min(piece_bytes, max_bytes - read_bytes)):
        read_bytes += len(piece)
        held += piece
        if count := len(held) // frame_bytes:
            tracker.decoded_s += count / pcm.rate
            yield Chunk(pcm.rate, pcm.decode(held))
            held = held[count * frame_bytes :]
    return read_bytes
