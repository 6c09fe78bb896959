"""Replayed log-mels as images. Their names are the page's to write, so they stay text."""

import base64
import io
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from matplotlib.image import imsave

from foil_edge.audio.frontend import FRAMES_PER_S, Floats
from foil_edge.data.dataset import BACKGROUND
from foil_edge.training.data.mel_cache import Bank, places_in_class
from foil_edge.training.device import seeded

MOST_A_DOMAIN = 12
RANGE_DB = 70


@dataclass(frozen=True)
class Picture:
    label: str
    seconds: float
    address: str  # a data: URL


def _address(log_mel: Floats) -> str:
    png, peak = io.BytesIO(), float(log_mel.max())
    floor = max(float(log_mel.min()), peak - RANGE_DB)
    imsave(png, log_mel.T, floor, peak, "magma", "png", "lower")
    return f"data:image/png;base64,{base64.b64encode(png.getvalue()).decode()}"


def pictures(replay: Bank, classes: Sequence[str]) -> list[Picture]:
    """A few examples, of as many classes as there is room for."""
    labels, names, rng = replay.labels, [*classes, BACKGROUND], seeded(0, "pictures")
    picks = np.argsort(places_in_class(labels), kind="stable")[:MOST_A_DOMAIN]
    shown = []
    for index in sorted(picks, key=lambda index: labels[index]):
        log_mel = replay.window(index, replay.entries[index].length, rng)
        shown.append(Picture(names[labels[index]], len(log_mel) / FRAMES_PER_S, _address(log_mel)))
    return shown
