"""Compressed audio and the audio of videos, through FFmpeg."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import suppress
from typing import TYPE_CHECKING, Any, cast

import numpy as np
from numpy.typing import NDArray

from foil_edge.audio.convert import Chunk
from foil_edge.audio.headers import Header
from foil_edge.audio.timestamps import GapTracker
from foil_edge.errors import FoilError

if TYPE_CHECKING:
    from av import AudioFrame
    from av.container import InputContainer

_CODEC_PADDING_S = 0.25  # HE-AAC's is the longest
_SAMPLE_TYPES = {"u8": "u1", "s16": "i2", "s32": "i4", "s64": "i8", "flt": "f4", "dbl": "f8"}
# Only containers that hold their own audio, and no protocol: a playlist can open nothing.
_CONFINED = {
    "format_whitelist": (
        "wav,w64,flac,mp3,ogg,mov,aac,aiff,caf,au,amr,matroska,asf,wv,avi,flv,mpegts"
    ),
    "protocol_whitelist": "none",
}
_SIGNATURES = (b"fLaC", b"OggS", b"FORM", b"ID3", b"\xff\xfb", b"\xff\xf3")  # the last three: MP3
# A WAV header says all there is to know. Left alone, FFmpeg would study seconds of samples first.
_WAV = {"probesize": "32", "max_probe_packets": "1", "max_size": "1024"}


def file_chunks(
    reader: Any, start: bytes, header: Header | None, tracker: GapTracker
) -> Iterator[Chunk]:
    """All that decodes of a file or a pipe, whose first bytes are `start`."""
    import av

    options = dict(_CONFINED)
    if header:
        options |= {**_WAV, "ignore_length": str(int(header.data_bytes is None))}
    try:
        container = av.open(
            reader, "r", "wav" if header else None, container_options=options,
            metadata_errors="replace",
        )  # fmt: skip
    except av.FFmpegError as error:
        if header or start.startswith(_SIGNATURES):
            cause = f"cut off, damaged or in an unsupported codec ({error.strerror})"
        elif start[4:8] == b"ftyp":
            cause = "cut off or damaged: this MP4 file has no index"
        else:
            cause = "not audio in a supported format"
        raise FoilError(cause) from error
    with container:
        if len(container.streams) > 1 and container.start_time is not None:
            # The video may start before the audio.
            tracker.origin_s = container.start_time / av.time_base - tracker.time_s
        try:
            yield from container_chunks(container, tracker)
        except av.FFmpegError as error:
            tracker.stopped_by = error.strerror
        if not tracker.decoded_s:
            raise FoilError("cut off, damaged or in an unsupported codec: none of it decodes")
        missing_s = _stated_duration_s(container) - tracker.time_s - tracker.skipped_s
        if missing_s > _CODEC_PADDING_S:
            tracker.missing_at_end_s = missing_s


def container_chunks(container: InputContainer, tracker: GapTracker) -> Iterator[Chunk]:
    """The first audio track. Errors in reading pass through, for a caller that reconnects."""
    import av

    if not container.streams.audio:
        raise FoilError("it has no audio track")
    # At the end, PyAV looks up any track that an MPEG-TS or FLV stream added on the way.
    with suppress(IndexError):
        for packet in container.demux(container.streams.audio[0]):
            try:
                frames = packet.decode()
            except av.FFmpegError:
                continue  # the next timestamp shows what was lost
            for frame in frames:
                if frame.samples and frame.sample_rate > 0:
                    lost_s = tracker.gap_before(frame.time, frame.samples / frame.sample_rate)
                    yield Chunk(frame.sample_rate, _samples(frame), lost_s)


def _stated_duration_s(container: InputContainer) -> float:
    """The length in the header, or 0 where FFmpeg would only be guessing from the bit rate."""
    stream, kind = container.streams.audio[0], container.format.name.partition(",")[0]
    if kind == "matroska" and len(container.streams) == 1:
        return ((container.duration or 0) - (container.start_time or 0)) / 1e6
    # An MP3's encoder is named in the frame that also counts its frames.
    stated = kind in ("flac", "aiff", "mov", "wv") or (
        kind == "mp3" and "encoder" in stream.metadata
    )
    return float((stream.duration or 0) * (stream.time_base or 0)) if stated else 0.0


def _samples(frame: AudioFrame) -> NDArray[Any]:
    """(samples, channels). PyAV's `to_ndarray` is slower, and lacks 64-bit integers."""
    from av.audio.plane import AudioPlane

    channels, name = frame.layout.nb_channels, frame.format.name
    kind = _SAMPLE_TYPES[name.removesuffix("p")]
    planes = channels if name.endswith("p") else 1
    count = frame.samples * channels // planes
    # `frame.planes` looks for a null pointer after the last, which eight planes do not leave.
    buffers = (cast(bytes, AudioPlane(frame, plane)) for plane in range(planes))
    parts = [np.frombuffer(buffer, kind, count) for buffer in buffers]
    return parts[0].reshape(-1, channels) if planes == 1 else np.array(parts).T
