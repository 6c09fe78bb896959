"""`listen --save-clips`: the audio of each event, within a size cap."""

import itertools
import os
import re
import time
import zlib
from collections import deque
from collections.abc import Iterator
from contextlib import suppress
from datetime import datetime
from pathlib import Path

import numpy as np
from msgspec.structs import replace

from foil_edge.appliance.clips import write_new
from foil_edge.appliance.loop import Output
from foil_edge.appliance.messages import Gap, OutputMessage
from foil_edge.audio.frontend import RATE, Floats
from foil_edge.audio.wav import wav_bytes
from foil_edge.console import say
from foil_edge.data.folder_names import CONTINUED, class_folder
from foil_edge.data.saved_clips import PREFIX, Note, is_as_saved, is_kept, with_note
from foil_edge.errors import FoilError
from foil_edge.runtime.listener import Listener
from foil_edge.runtime.messages import Event, EventEnd

LEAD_S = 1.0
LONGEST_S = 10.0
_HISTORY_S = 2 * LONGEST_S
_NAME = re.compile(rf"{PREFIX}(\d{{8}}-\d{{6}}-\d+)-[0-9a-f]{{8}}\.wav")


def _path(folder: Path, stamp: str) -> Path:
    """A name that fits only while the file is where it was written.

    So the cap can tell its own clips from the user's, across restarts, with no index to lose.
    """
    return folder / f"{PREFIX}{stamp}-{zlib.crc32(bytes(folder / stamp)):08x}.wav"


def _saved_clips(folder: Path) -> Iterator[Path]:
    yield from folder.glob(f"*/{PREFIX}*.wav")
    for start_of_long_name in folder.glob(f"*{CONTINUED}"):
        yield from _saved_clips(start_of_long_name)


class ClipSaver(Output):
    _numbers = itertools.count()  # shared, since several savers may have one folder

    def __init__(self, folder: Path, cap_bytes: int, source: str = "") -> None:
        """`source` is noted in each clip, so it must hold no login."""
        folder.mkdir(parents=True, exist_ok=True)
        self._folder, self._cap_bytes, self._source = folder.resolve(), cap_bytes, source
        self._history: deque[tuple[int, Floats]] = deque()  # blocks, each with its start
        self._position = 0  # in samples, with the gaps counted
        self._paths: dict[str, Path] = {}  # of open events, by class
        self._unsaved: dict[str, tuple[float, Note]] = {}  # each with its start
        self._failing = False

    def hear(self, samples: Floats) -> None:
        while len(self._history) > 1 and self._history[1][0] < self._position - _HISTORY_S * RATE:
            self._history.popleft()
        self._history.append((self._position, samples))
        self._position += len(samples)

    def _path_of(self, label: str) -> Path:
        """It is chosen when the event begins."""
        folder, now = self._folder / class_folder(label), time.strftime("%Y%m%d-%H%M%S")
        while label not in self._paths:
            if not os.path.lexists(path := _path(folder, f"{now}-{next(self._numbers) % 1000:03}")):
                self._paths[label] = path
        return self._paths[label]

    def annotate(self, message: OutputMessage) -> OutputMessage:
        if isinstance(message, Event | EventEnd):
            return replace(
                message, clip=os.fsencode(self._path_of(message.label)).decode(errors="replace")
            )
        return message

    def send(self, message: OutputMessage) -> None:
        if isinstance(message, Event):
            now = datetime.now().astimezone().isoformat(timespec="seconds")
            note = Note(message.label, round(message.score, 3), self._source, now)
            self._unsaved[message.label] = message.start, note
        elif isinstance(message, EventEnd):
            if message.label in self._unsaved:
                self._save(message.label, message.end, message.score)
            self._paths.pop(message.label, None)
        elif isinstance(message, Gap):
            self._history.clear()
            self._position = round((message.time + message.lost_s) * RATE)

    def tick(self, listener: Listener) -> None:
        for label, (start_s, note) in list(self._unsaved.items()):
            if listener.time_s >= start_s + LONGEST_S:
                self._save(label, listener.time_s, note.score)

    def _save(self, label: str, end_s: float, score: float) -> None:
        start_s, note = self._unsaved.pop(label)
        first = max(round((start_s - LEAD_S) * RATE), self._history[0][0])
        last = min(round(end_s * RATE), first + round((LEAD_S + LONGEST_S) * RATE))
        samples = np.concatenate(
            [block[max(0, first - at) : max(0, last - at)] for at, block in self._history]
        )
        if not len(samples):
            return
        content = with_note(wav_bytes(samples), replace(note, score=round(score, 3)))
        try:
            self._make_room(len(content))
            write_new(self._path_of(label), content)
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
                if match and path == _path(path.parent, match[1]) and not is_kept(path):
                    own.append((stat.st_mtime_ns, path, stat.st_size))
        excess = needed + sum(size for _, _, size in own) - self._cap_bytes
        for _, path, size in sorted(own):
            if excess <= 0:
                break
            with suppress(FileNotFoundError):
                if is_as_saved(path):
                    path.unlink()
            excess -= size
