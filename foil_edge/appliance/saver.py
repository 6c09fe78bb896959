"""`listen --save-clips`: the audio of each event, within a size cap."""

import re
import zlib
from collections import deque
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import numpy as np

from foil_edge.appliance.clips import write_clip
from foil_edge.appliance.loop import Output
from foil_edge.appliance.messages import Gap, OutputMessage
from foil_edge.audio.frontend import RATE, Floats
from foil_edge.audio.wav import wav_bytes
from foil_edge.console import say
from foil_edge.data.folder_names import CONTINUED, class_folder
from foil_edge.errors import FoilError
from foil_edge.runtime.listener import Listener
from foil_edge.runtime.messages import Event, EventEnd

LEAD_S = 1.0
LONGEST_S = 10.0
_HISTORY_S = 2 * LONGEST_S
_NAME = re.compile(r"heard-(\d{8}-\d{6}-\d+)-[0-9a-f]{8}\.wav")


def _name(folder: Path, size: int, stamp: str) -> str:
    """A name that fits only while the file is where, and as, it was written.

    So the cap can tell its own clips from the user's, across restarts, with no index to lose.
    """
    mark = zlib.crc32(bytes(folder / f"{stamp} {size}"))
    return f"heard-{stamp}-{mark:08x}.wav"


def _saved_clips(folder: Path) -> Iterator[Path]:
    yield from folder.glob("*/heard-*.wav")
    for start_of_long_name in folder.glob(f"*{CONTINUED}"):
        yield from _saved_clips(start_of_long_name)


class ClipSaver(Output):
    def __init__(self, folder: Path, cap_bytes: int) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        self._folder, self._cap_bytes = folder.resolve(), cap_bytes
        self._history: deque[tuple[int, Floats]] = deque()  # blocks, each with its start
        self._position = 0  # in samples, with the gaps counted
        self._unsaved: dict[str, float] = {}  # the starts of open events
        self._failing = False

    def hear(self, samples: Floats) -> None:
        while len(self._history) > 1 and self._history[1][0] < self._position - _HISTORY_S * RATE:
            self._history.popleft()
        self._history.append((self._position, samples))
        self._position += len(samples)

    def send(self, message: OutputMessage) -> None:
        if isinstance(message, Event):
            self._unsaved[message.label] = message.start
        elif isinstance(message, EventEnd) and message.label in self._unsaved:
            self._save(message.label, message.end)
        elif isinstance(message, Gap):
            self._history.clear()
            self._position = round((message.time + message.lost_s) * RATE)

    def tick(self, listener: Listener) -> None:
        for label, start_s in list(self._unsaved.items()):
            if listener.time_s >= start_s + LONGEST_S:
                self._save(label, listener.time_s)

    def _save(self, label: str, end_s: float) -> None:
        first = max(round((self._unsaved.pop(label) - LEAD_S) * RATE), self._history[0][0])
        last = min(round(end_s * RATE), first + round((LEAD_S + LONGEST_S) * RATE))
        samples = np.concatenate(
            [block[max(0, first - at) : max(0, last - at)] for at, block in self._history]
        )
        if not len(samples):
            return
        content, folder = wav_bytes(samples), self._folder / class_folder(label)
        try:
            self._make_room(len(content))
            write_clip(folder, content, lambda stamp: _name(folder, len(content), stamp))
        except (FoilError, OSError) as error:
            if not self._failing:
                say(f"A clip could not be saved, and listening goes on: {error}")
            self._failing = True
        else:
            self._failing = False

    def _make_room(self, needed: int) -> None:
        if needed > self._cap_bytes:
            raise FoilError("it is larger than --clips-mb.")
        own = []
        for path in _saved_clips(self._folder):
            with suppress(FileNotFoundError):  # the user may be sorting them right now
                match, stat = _NAME.fullmatch(path.name), path.stat()
                if match and path.name == _name(path.parent, stat.st_size, match[1]):
                    own.append((stat.st_mtime_ns, path, stat.st_size))
        excess = needed + sum(size for _, _, size in own) - self._cap_bytes
        for _, path, size in sorted(own):
            if excess <= 0:
                break
            path.unlink(missing_ok=True)
            excess -= size
