"""RTSP and HTTP streams, through FFmpeg. Run as a program, this is the capture process for one."""

import re
import time
from collections.abc import Iterator

from foil_edge.audio.capture import BLOCK_S, Block, Failed, Opened, Packet, serve
from foil_edge.audio.frontend import RATE
from foil_edge.errors import FoilError

SCHEMES = ("rtsp", "rtsps", "http", "https")

# Servers send seconds at once on connecting. Passed on a little faster than real time, such a
# burst is caught up with and does not overflow the backlog.
_CATCH_UP_SPEED = 1.25


def is_url(text: str) -> bool:
    return re.match(r"[a-zA-Z][a-zA-Z0-9+.-]*://", text) is not None


def public_name(url: str) -> str:
    """The scheme and host alone: cameras put secrets in the path and the query too.

    This does not parse strictly, since a password may hold an unescaped `/`, `#` or `@`.
    """
    scheme, _, rest = url.partition("://")
    return f"{scheme}://{re.split('[/?#]', rest.rpartition('@')[2])[0]}"


def check_url(url: str) -> None:
    if url.partition("://")[0] not in SCHEMES:
        raise FoilError(f"Cannot listen to {public_name(url)}: use one of {', '.join(SCHEMES)}.")


def _options() -> dict[str, str]:
    import ssl

    authorities = ssl.get_default_verify_paths().cafile
    return {
        "protocol_whitelist": "http,https,tcp,tls,rtp,crypto",  # a playlist may not name files
        "rtsp_transport": "tcp",  # UDP loses audio without saying so
        "allowed_media_types": "audio",
        "analyzeduration": "500000",  # microseconds; by default the start waits for up to 5 s
        "probesize": "32768",
        "tls_verify": "1",
        **({"ca_file": authorities} if authorities else {}),
    }


def _packets(url: str) -> Iterator[Packet]:
    import av

    from foil_edge.audio.decode import container_blocks

    name, block_bytes = public_name(url), round(BLOCK_S * RATE) * 4
    try:
        container = av.open(url, options=_options(), metadata_errors="replace")
        if not container.streams.audio:
            raise FoilError(f"{name} has no audio.")
        yield Opened(RATE, 1)
        pending, due = bytearray(), 0.0
        for samples in container_blocks(container):
            pending += samples.tobytes()
            while len(pending) >= block_bytes:
                time.sleep(max(0.0, due - time.monotonic()))
                due = time.monotonic() + BLOCK_S / _CATCH_UP_SPEED
                yield Block(bytes(pending[:block_bytes]))
                del pending[:block_bytes]
    except (av.error.HTTPUnauthorizedError, av.error.HTTPForbiddenError):
        # Cameras lock an account after a few wrong passwords, so this is not retried.
        raise FoilError(f"{name} refused the user name or password.") from None
    except av.FFmpegError as error:
        yield Failed(f"{name}: {error.strerror}.")
    else:
        yield Failed(f"{name} ended the stream.")


if __name__ == "__main__":
    serve(_packets)
