"""The scan of one recording."""

import pickle
import zlib
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing
from functools import cache
from itertools import islice
from pathlib import Path
from typing import NamedTuple

import msgspec
import numpy as np

from foil_edge.appliance.saver import LEAD_S, LONGEST_S
from foil_edge.audio.decode import read_blocks
from foil_edge.audio.frontend import Floats
from foil_edge.audio.spans import read_spans
from foil_edge.audio.wav import wav_bytes
from foil_edge.data.folder_names import class_folder
from foil_edge.runtime.listener import Listener
from foil_edge.runtime.messages import EventEnd
from foil_edge.runtime.model import Model
from foil_edge.runtime.rules import Rules
from foil_edge.scanning.worker import Worker
from foil_edge.storage.durable import write_whole

_BLOCKS_A_BATCH = 30  # decoder and network each stay in the cache, which saves a tenth of the time
_MOST_STEM_CHARACTERS = 50  # of up to four bytes each


class ScanEvent(msgspec.Struct, frozen=True):
    file: str
    label: str
    start: float
    end: float
    score: float  # the highest that the event reached


class Scanned(msgspec.Struct, frozen=True):
    file: str
    duration_s: float
    events: list[ScanEvent]  # in the order of their starts


class Job(NamedTuple):
    """What is done to each recording."""

    rules: Rules
    channel: int | None = None
    clips: Path | None = None  # the folder for the events' audio


def _batches(path: Path, channel: int | None) -> Iterator[tuple[list[Floats], int]]:
    """Of blocks, each with how many of the file's bytes have been read."""
    with path.open("rb") as file:
        blocks = read_blocks(file, channel, name=str(path))
        while batch := list(islice(blocks, _BLOCKS_A_BATCH)):
            yield batch, file.tell()


def scan_recording(
    path: Path, listener: Listener, job: Job, decodes_apart: bool = False
) -> Iterator[int | Scanned]:
    """The bytes read so far, now and then, and at last the result.

    With `decodes_apart`, another process decodes, which is about half of the work.
    """
    listener.skip(-listener.time_s)  # a new one would cost more than a short file does
    messages = []
    with ExitStack() as stack:
        batches = _batches(path, job.channel)
        if decodes_apart:
            batches = stack.enter_context(closing(Worker())).run(_batches, path, job.channel)
        for blocks, read_bytes in batches:
            messages += [message for block in blocks for message in listener.push(block)]
            yield read_bytes
    ends = [each for each in messages + listener.finish() if isinstance(each, EventEnd)]
    ends.sort(key=lambda each: each.start)
    events = [ScanEvent(str(path), e.label, e.start, e.end, e.score) for e in ends]
    if job.clips:
        _save_clips(path, events, job.channel, job.clips)
    yield Scanned(str(path), listener.time_s, events)


@cache
def _listener(folder: Path, backend: str, rules: bytes) -> Listener:
    return Listener(Model(folder, backend), pickle.loads(rules))


def scan_in_worker(path: Path, folder: Path, backend: str, job: Job) -> Iterator[int | Scanned]:
    return scan_recording(path, _listener(folder, backend, pickle.dumps(job.rules)), job)


def _save_clips(path: Path, events: Sequence[ScanEvent], channel: int | None, folder: Path) -> None:
    """A name tells which recording a clip is from, so a second scan makes no second copy."""
    labels = defaultdict(list)
    for event in events:
        span = max(0.0, event.start - LEAD_S), min(event.end, event.start + LONGEST_S)
        labels[span].append(event.label)
    mark = zlib.crc32(bytes(path.resolve()))
    for (start, end), blocks in read_spans(path, labels, channel):
        content = wav_bytes(np.concatenate(list(blocks)))
        name = f"{path.stem.lstrip('.')[:_MOST_STEM_CHARACTERS]}-{mark:08x}_{start:.2f}_{end:.2f}"
        for label in labels[start, end]:
            if not (clip := folder / class_folder(label) / f"{name}.wav").exists():
                clip.parent.mkdir(parents=True, exist_ok=True)
                write_whole(clip, content)
