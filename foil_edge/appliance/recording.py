"""`record`: a source cut into labelled clips."""

import itertools
from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np

from foil_edge.appliance.clips import write_clip, write_new
from foil_edge.appliance.lines import describe
from foil_edge.appliance.messages import Gap, SourceItem, Status
from foil_edge.audio.frontend import RATE, Floats
from foil_edge.audio.wav import wav_bytes
from foil_edge.console import say
from foil_edge.data.folder_names import class_folder
from foil_edge.data.labels import clean_name


def _unbroken(source: Iterable[SourceItem], length: int) -> Iterator[Floats]:
    """Consecutive stretches of `length` samples, none of which spans a gap."""
    blocks: list[Floats] = []
    for item in source:
        if isinstance(item, Status):
            say(describe(item))
        elif isinstance(item, Gap):
            if blocks:
                say("The audio broke off, so this clip starts again.")
            blocks = []
        elif item is not None:
            blocks.append(item)
            while sum(map(len, blocks)) >= length:
                samples = np.concatenate(blocks)
                blocks = [samples[length:]]
                yield samples[:length]


def record(source: Iterable[SourceItem], folder: Path, label: str, clip_s: float) -> Iterator[Path]:
    """Write one clip after another, for as long as the source and the caller go on.

    They are named as parts of one take, so that a validation split keeps them together.
    """
    folder /= class_folder(clean_name(label))
    folder.mkdir(parents=True, exist_ok=True)
    take, parts = None, itertools.count(2)
    for samples in _unbroken(source, round(clip_s * RATE)):
        if not samples.any():
            say("That clip held only zeros, so it is not kept.")
        elif take is None:
            first = write_clip(folder, wav_bytes(samples), "recorded-{}-part001.wav".format)
            take = first.name.removesuffix("-part001.wav")
            yield first
        else:
            yield write_new(folder / f"{take}-part{next(parts):03}.wav", wav_bytes(samples))
