"""`record`: a source cut into labelled clips."""

from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np

from foil_edge.appliance.clips import folder_name, write_clip
from foil_edge.appliance.lines import describe
from foil_edge.appliance.messages import Gap, Item, Status
from foil_edge.audio.frontend import RATE, Floats
from foil_edge.audio.wav import wav_bytes
from foil_edge.console import say
from foil_edge.errors import FoilError


def _unbroken(source: Iterable[Item], length: int) -> Iterator[Floats]:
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


def record(source: Iterable[Item], folder: Path, label: str, clip_s: float) -> Iterator[Path]:
    """Write one clip after another, for as long as the source and the caller go on."""
    if not label.strip() or folder_name(label) != label:
        raise FoilError(f"The class {label!r} cannot be the name of a folder.")
    (folder / label).mkdir(parents=True, exist_ok=True)
    for samples in _unbroken(source, round(clip_s * RATE)):
        if samples.any():
            yield write_clip(folder / label, wav_bytes(samples), "recorded-{}.wav".format)
        else:
            say("That clip held only zeros, so it is not kept.")
