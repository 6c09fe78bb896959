"""RTSP and HTTP streams, through FFmpeg. Run as a program, this is the capture process for one."""

import errno
import time
from collections.abc import Iterable, Iterator
from pathlib import Path

from foil_edge.audio.capture import BLOCK_S, Block, Failed, LoginRefused, Opened, Packet, serve
from foil_edge.audio.containers import container_chunks
from foil_edge.audio.convert import Chunk, Converter
from foil_edge.audio.frontend import RATE
from foil_edge.audio.timestamps import GapTracker
from foil_edge.audio.urls import StreamUrl
from foil_edge.errors import FoilError

# Servers send seconds at once on connecting. Passed on a little faster than real time, such a
# burst is caught up with and does not overflow the backlog.
_CATCH_UP_SPEED = 1.25
# Every gap resets the listener, so a camera whose timestamps keep jumping would never be heard.
_STEADY_BEFORE_GAP_S = 10.0
_BLOCK_BYTES = round(BLOCK_S * RATE) * 4


def _options(url: StreamUrl) -> dict[str, str]:
    """RTSP sets up the video too, without which some cameras send no audio."""
    udp = ",udp" if url.scheme == "rtsp" else ""
    return {
        "protocol_whitelist": "http,https,tcp,tls,rtp,crypto" + udp,  # never a playlist's files
        "rtsp_flags": "prefer_tcp",  # UDP loses packets
        "analyzeduration": "500000",  # microseconds; by default the start waits for up to 5 s
        "probesize": "32768",
    }


def _blocks(chunks: Iterable[Chunk], channel: int | None) -> Iterator[Block]:
    converter, pending, lost_s, due = Converter(channel), bytearray(), 0.0, 0.0
    steady_s = _STEADY_BEFORE_GAP_S
    for chunk in chunks:
        if chunk.lost_s and steady_s >= _STEADY_BEFORE_GAP_S:
            if pending:
                yield Block(bytes(pending), lost_s)
                pending, lost_s = bytearray(), 0.0
            lost_s += chunk.lost_s
        steady_s = 0.0 if chunk.lost_s else steady_s + len(chunk.frames) / chunk.rate
        pending += converter.push(chunk.rate, chunk.frames).tobytes()
        while len(pending) >= _BLOCK_BYTES:
            time.sleep(max(0.0, due - time.monotonic()))
            due = time.monotonic() + BLOCK_S / _CATCH_UP_SPEED
            yield Block(bytes(pending[:_BLOCK_BYTES]), lost_s)
            del pending[:_BLOCK_BYTES]
            lost_s = 0.0


def _packets(url: StreamUrl, channel: int | None, certificate: Path | None) -> Iterator[Packet]:
    import av

    from foil_edge.audio import tls

    name = url.public_name
    try:
        options = _options(url) | tls.ffmpeg_options(url, certificate)
        container = av.open(url.with_secrets, options=options, metadata_errors="replace")
        if not container.streams.audio:
            raise FoilError(f"{name} has no audio.")
        yield Opened(RATE, 1)
        yield from _blocks(container_chunks(container, GapTracker()), channel)
    except (av.error.HTTPUnauthorizedError, av.error.HTTPForbiddenError):
        raise LoginRefused(f"{name} refused the user name or password.") from None
    except av.FFmpegError as error:
        in_tls = url.uses_tls and error.errno == errno.EIO
        fault = tls.certificate_fault(url, certificate) if in_tls else None
        yield Failed(f"{name}: {fault or error.strerror}.")
    else:
        yield Failed(f"{name} ended the stream.")


if __name__ == "__main__":
    serve(_packets)
