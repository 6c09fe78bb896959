"""What `--device` and `--input` mean."""

import sys
from collections.abc import Generator, Iterator
from dataclasses import dataclass
from io import FileIO
from pathlib import Path

from foil_edge.appliance.live import LiveSource
from foil_edge.appliance.messages import Item, Status
from foil_edge.audio import microphone, network
from foil_edge.audio.decode import read_blocks
from foil_edge.audio.frontend import Floats
from foil_edge.audio.raw import raw_blocks
from foil_edge.errors import FoilError


@dataclass(frozen=True)
class Source:
    """A microphone, unless there is an `input`: a URL, a file, or `-` for standard input."""

    device: str | None = None
    input: str | None = None
    rate: int | None = None  # with the two below, describes input that has no header
    channels: int | None = None
    sample_format: str | None = None

    def __post_init__(self) -> None:
        if self.device is not None and self.input is not None:
            raise FoilError("Give --device or --input (FOIL_INPUT), not both.")
        if self.rate is None and (self.channels or self.sample_format):
            raise FoilError("--channels and --sample-format describe raw PCM, which needs --rate.")
        if self.rate is not None and self.live:
            raise FoilError("--rate describes raw PCM, so it needs --input - or --input FILE.")
        if self.input is not None and self.live:
            network.check_url(self.input)

    @property
    def live(self) -> bool:
        """Whether the audio comes at its own pace and has no end."""
        return self.input is None or network.is_url(self.input)

    def items(self) -> Generator[Item, None, None]:
        """Close the generator to release the source."""
        if self.input is None:
            yield from LiveSource(microphone.__name__, self.device or "").items()
        elif self.live:
            yield from LiveSource(network.__name__, self.input).items()
        else:
            path = None if self.input == "-" else Path(self.input)
            blocks = (
                self._raw(path, self.rate) if self.rate else read_blocks(path or sys.stdin.buffer)
            )
            for count, samples in enumerate(blocks):
                if not count:
                    yield Status("listening")
                yield samples

    def _raw(self, path: Path | None, rate: int) -> Iterator[Floats]:
        with FileIO(path or sys.stdin.fileno(), closefd=path is not None) as file:
            yield from raw_blocks(file, rate, self.channels or 1, self.sample_format or "s16le")
