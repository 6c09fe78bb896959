"""The one decoder: files, pipes and open streams, as blocks of 32 kHz mono samples."""

from __future__ import annotations

import sys
from collections.abc import Iterable, Iterator
from contextlib import nullcontext
from itertools import groupby
from pathlib import Path
from typing import TYPE_CHECKING, Any, BinaryIO, cast

import numpy as np
from numpy.typing import NDArray

from foil_edge.audio.framing import Head, Pcm, check_file, check_size, read_head
from foil_edge.audio.frontend import RATE, Floats
from foil_edge.audio.raw import PIECE_BYTES, whole_frames
from foil_edge.audio.resample import Resampler, check_form, to_mono
from foil_edge.errors import FoilError

if TYPE_CHECKING:
    from av import AudioFrame
    from av.container import InputContainer

_FILE_BLOCK_S = 1.0
_MAX_BAD_PACKETS_IN_A_ROW = 8
_CODEC_PADDING_S = 0.25  # HE-AAC's is the longest
_SAMPLE_TYPES = {"u8": "u1", "s16": "i2", "s32": "i4", "s64": "i8", "flt": "f4", "dbl": "f8"}
_PCM_CODECS = {1: "pcm_u8", 2: "pcm_s16le", 3: "pcm_s24le", 4: "pcm_s32le"}
# Only containers that hold their own audio, and no protocol: a playlist can open nothing.
_CONFINED = {
    "format_whitelist": "wav,w64,flac,mp3,ogg,mov,aac,aiff,caf,au,amr,matroska,asf,wv",
    "protocol_whitelist": "none",
}
_SIGNATURES = (b"fLaC", b"OggS", b"FORM", b"ID3", b"\xff\xfb", b"\xff\xf3")  # the last three: MP3
# A WAV header says all there is to know. Left alone, FFmpeg would study seconds of samples first.
_WAV = {"probesize": "32", "max_probe_packets": "1"}
_PIPE_PACKET_BYTES, _FILE_PACKET_BYTES = 1024, 1 << 15


def read_audio(path: Path) -> Floats:
    """A whole file at once: (samples,)."""
    return np.concatenate(list(read_blocks(path)))


def read_blocks(source: Path | BinaryIO) -> Iterator[Floats]:
    """A file in blocks of about a second, or a pipe's audio as it arrives. No block is empty.

    Damage may show only after some blocks were yielded.
    """
    import av

    name = source if isinstance(source, Path) else "standard input"
    try:
        with source.open("rb") if isinstance(source, Path) else nullcontext(source) as file:
            blocks = _file_blocks(file) if file.seekable() else _pipe_blocks(file)
            if (first := next(blocks, None)) is None:
                raise FoilError("it is empty: there are no samples after its header")
            yield first
            yield from blocks
    except FoilError as error:
        raise FoilError(f"{name}: {error}") from error
    except av.FFmpegError as error:
        raise FoilError(
            f"{name}: cut off, damaged or in an unsupported codec ({error.strerror})"
        ) from error
    except OSError as error:
        raise FoilError(f"{name}: {error.strerror or error}") from error


def container_blocks(container: InputContainer, block_s: float = 0.0) -> Iterator[Floats]:
    """The first audio track of an open container, as it arrives or gathered into `block_s`.

    FFmpeg's errors pass through, for a caller that reconnects.
    """
    return _blocks(_frames(container), block_s)


def _blocks(frames: Iterable[AudioFrame], block_s: float) -> Iterator[Floats]:
    # A radio stream or two joined files may change form midway.
    for (rate, _, _), alike in groupby(frames, _form):
        resampler = Resampler(rate)
        for samples in _gather(map(_samples, alike), block_s * rate):
            if len(block := resampler.push(to_mono(samples))):
                yield block
        if len(block := resampler.finish()):
            yield block


def _file_blocks(file: BinaryIO) -> Iterator[Floats]:
    head = read_head(file.read)
    check_file(file, head)
    count = 0
    with _open(_File(file), head, _FILE_PACKET_BYTES) as container:
        for block in container_blocks(container, _FILE_BLOCK_S):
            count += len(block)
            yield block
        if count + 1 < _least_duration_s(container) * RATE:
            raise FoilError(f"cut off or damaged: only {count / RATE:.2f} s of it can be decoded")


def _pipe_blocks(file: BinaryIO) -> Iterator[Floats]:
    pipe = _Pipe(file)
    head = read_head(pipe.read_fully)
    if head.pcm:
        yield from _blocks(_pcm_frames(pipe, head.pcm, head.end_bytes), 0.0)
    else:
        pipe.again = head.content
        with _open(pipe, head, _PIPE_PACKET_BYTES) as container:
            yield from container_blocks(container)
    check_size(pipe.size_bytes, head.end_bytes)


def _pcm_frames(pipe: _Pipe, pcm: Pcm, end_bytes: int | None) -> Iterator[AudioFrame]:
    """Feed the codec directly. FFmpeg's WAV reader first waits for 64 KiB: 2 s at 16 kHz."""
    import av

    check_form(pcm.rate, pcm.channels)
    name = _PCM_CODECS[pcm.frame_bytes // pcm.channels]
    codec = cast(av.AudioCodecContext, av.CodecContext.create(name, "r"))
    codec.sample_rate, codec.layout = pcm.rate, f"{pcm.channels} channels"
    end = end_bytes or sys.maxsize
    pieces = iter(lambda: pipe.read(min(PIECE_BYTES, end - pipe.size_bytes)), b"")
    for content in whole_frames(pieces, pcm.frame_bytes):
        yield from codec.decode(av.Packet(content))


def _open(reader: Any, head: Head, packet_bytes: int) -> InputContainer:
    import av

    options = dict(_CONFINED)
    if head.is_wav:
        options |= _WAV
        options["max_size"] = str(packet_bytes)
        options["ignore_length"] = str(int(head.end_bytes is None))
    try:
        return av.open(
            reader,
            "r",
            format="wav" if head.is_wav else None,
            container_options=options,
            metadata_errors="replace",
        )
    except av.FFmpegError as error:
        if head.is_wav or head.content.startswith(_SIGNATURES):
            raise
        if head.content[4:8] == b"ftyp":
            raise FoilError("cut off or damaged: this MP4 file has no index") from error
        raise FoilError("not audio in a supported format") from error


def _least_duration_s(container: InputContainer) -> float:
    """How much audio a whole file has, where its header says so and FFmpeg is not guessing."""
    stream = container.streams.audio[0]
    if not stream.duration or not stream.time_base:
        return 0.0
    duration_s, kind = float(stream.duration * stream.time_base), container.format.name
    if kind in ("flac", "aiff"):
        return duration_s
    return duration_s - _CODEC_PADDING_S if kind.startswith("mov") else 0.0


def _frames(container: InputContainer) -> Iterator[AudioFrame]:
    import av

    if not container.streams.audio:
        raise FoilError("it has no audio track")
    bad_packets = 0
    for packet in container.demux(container.streams.audio[0]):
        try:
            frames = packet.decode()
        except av.InvalidDataError:
            # Tags in the middle of an MP3, and a stream joined mid-frame, are ordinary.
            bad_packets += 1
            if bad_packets > _MAX_BAD_PACKETS_IN_A_ROW:
                raise
        else:
            bad_packets = 0
            yield from frames


def _form(frame: AudioFrame) -> tuple[int, int, str]:
    return frame.sample_rate, frame.layout.nb_channels, frame.format.name


def _samples(frame: AudioFrame) -> NDArray[Any]:
    """(samples, channels). PyAV's `to_ndarray` is slower, and lacks 64-bit integers."""
    from av.audio.plane import AudioPlane

    _, channels, name = _form(frame)
    kind = _SAMPLE_TYPES[name.removesuffix("p")]
    planes = channels if name.endswith("p") else 1
    count = frame.samples * channels // planes
    # `frame.planes` looks for a null pointer after the last, which eight planes do not leave.
    buffers = (cast(bytes, AudioPlane(frame, plane)) for plane in range(planes))
    parts = [np.frombuffer(buffer, kind, count) for buffer in buffers]
    return parts[0].reshape(-1, channels) if planes == 1 else np.array(parts).T


def _gather(pieces: Iterable[NDArray[Any]], least: float) -> Iterator[NDArray[Any]]:
    held, count = [], 0
    for piece in pieces:
        held.append(piece)
        count += len(piece)
        if count >= least:
            yield np.concatenate(held)
            held, count = [], 0
    if held:
        yield np.concatenate(held)


class _File:
    """A file without its name, so that FFmpeg goes by the content alone."""

    def __init__(self, file: BinaryIO) -> None:
        file.seek(0)
        self.read, self.tell, self._seek = file.read, file.tell, file.seek

    def seek(self, offset: int, whence: int) -> int:
        try:
            return self._seek(offset, whence)
        except OSError:
            return -1  # FFmpeg tries offsets outside the file, and expects C's answer


class _Pipe:
    """Gives whatever has arrived, without waiting for a full buffer."""

    def __init__(self, file: BinaryIO) -> None:
        self._read = getattr(file, "read1", file.read)
        self.again = b""  # already read, and to be given once more
        self.size_bytes = 0

    def read(self, count: int) -> bytes:
        if self.again:
            piece, self.again = self.again[:count], self.again[count:]
        else:
            piece = self._read(count)
            self.size_bytes += len(piece)
        return piece

    def read_fully(self, count: int) -> bytes:
        content = bytearray()
        while len(content) < count and (piece := self.read(count - len(content))):
            content += piece
        return bytes(content)
