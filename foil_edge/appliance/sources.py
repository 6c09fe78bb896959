"""What `--device` and `--input` mean."""

import os
import re
import sys
from collections.abc import Callable, Generator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from foil_edge.appliance.lines import describe
from foil_edge.appliance.live import LiveSource
from foil_edge.appliance.messages import SourceItem, Status
from foil_edge.appliance.pipe import pipe_items
from foil_edge.appliance.systemd import DEFAULT_DEVICE_VARIABLE
from foil_edge.audio import microphone, network
from foil_edge.audio.decode import read_blocks
from foil_edge.audio.pcm import PcmFormat
from foil_edge.audio.urls import StreamUrl, is_url, parse_url
from foil_edge.console import say
from foil_edge.errors import FoilError


@dataclass(frozen=True)
class Source:
    """A microphone, unless there is an `input`: a URL, a file, or `-` for standard input."""

    device: str | None = None
    input: str | None = None
    channel: int | None = None
    input_cert: Path | None = None
    rate: int | None = None  # with the two below, describes input that has no header
    channels: int | None = None
    sample_format: str | None = None

    def __post_init__(self) -> None:
        if self.device is not None and self.input is not None:
            raise FoilError("Give --device or --input (FOIL_INPUT), not both.")
        if "://" in (self.device or ""):
            raise FoilError("--device names a microphone. Give a URL with --input.")
        if self.rate is None and (self.channels or self.sample_format):
            raise FoilError("--channels and --sample-format describe raw PCM, which needs --rate.")
        if self.live and self.rate is not None:
            raise FoilError("--rate describes raw PCM, so it needs --input - or --input FILE.")
        if self.input_cert:
            from foil_edge.audio.tls import read_certificate

            if self.url and not self.url.uses_tls:
                raise FoilError("--input-cert is for TLS, which needs rtsps:// or https://.")
            read_certificate(self.input_cert)

    @cached_property
    def url(self) -> StreamUrl | None:
        return parse_url(self.input) if self.input and is_url(self.input) else None

    @property
    def live(self) -> bool:
        """Whether the audio comes at its own pace and has no end."""
        return self.input is None or self.url is not None

    def items(
        self,
        on_stall: Callable[[Status], None] = lambda status: say(describe(status)),
        microphones: dict[str, LiveSource] | None = None,
    ) -> Generator[SourceItem, None, None]:
        """Close the generator to release the source. For `on_stall`, see `pipe_items`.

        Sources that are given the same `microphones` open a device once between them.
        """
        if self.url:
            arguments = self.url, self.channel, self.input_cert
            yield from LiveSource(network.__name__, arguments).items()
        elif self.input is None:
            device = self.device or os.environ.get(DEFAULT_DEVICE_VARIABLE, "")
            shared = {} if microphones is None else microphones
            opened = shared.setdefault(device, LiveSource(microphone.__name__, (device,)))
            yield from opened.items(self.channel)
        elif self.input == "-":
            stdin = os.fdopen(sys.stdin.fileno(), "rb", buffering=0, closefd=False)
            yield from pipe_items(read_blocks(stdin, self.channel, self._raw_format), on_stall)
        else:
            path = _existing(self.input)
            blocks = read_blocks(path, self.channel, self._raw_format)
            if not path.is_file():
                yield from pipe_items(blocks, on_stall)
                return
            for count, samples in enumerate(blocks):
                if not count:
                    yield Status("listening")
                yield samples

    @property
    def _raw_format(self) -> PcmFormat | None:
        encoding = (self.sample_format or "s16le").removesuffix("le")
        return PcmFormat(self.rate, self.channels or 1, encoding) if self.rate else None


def _existing(text: str) -> Path:
    """What is no file may be a mistyped URL, so only a plain name in a real folder is shown."""
    path = Path(text)
    if os.path.exists(path):  # noqa: PTH110  `Path.exists` raises errors that quote the name
        return path
    if os.path.isdir(path.parent) and re.fullmatch(r"[\w .,()+-]+", path.name):  # noqa: PTH112
        raise FoilError(f"{path}: No such file or directory")
    raise FoilError(
        "--input (FOIL_INPUT) is neither an existing file nor a URL that starts with rtsp://,"
        " rtsps://, http:// or https://. It is not shown, since it may hold a password."
    )
