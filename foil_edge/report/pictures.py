"""Replayed log-mels as images. Their names are the page's to write, so they stay text."""

import base64
import io
from dataclasses import dataclass, replace

import numpy as np
from matplotlib.image import imsave

from foil_edge.audio.frontend import Floats
from foil_edge.training.data.mel_cache import places_in_class
from foil_edge.training.replay.schedule import replay_sample
from foil_edge.training.run import Run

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


def pictures(run: Run) -> dict[str, list[Picture]]:
    """By domain. A sketch describes one recording, so the replay here aims at classes alone."""
    run, shown = replace(run, sketches={}), {}
    for domain, replay in replay_sample(run).items():
        picks = np.argsort(places_in_class(replay.labels), kind="stable")[:MOST_A_DOMAIN]
        shown[domain] = [
            Picture(
                run.classes[clip.label],
                clip.length / run.front_end.frames_per_s,
                _address(replay.read(clip, np.arange(clip.length))),
            )
            for clip in sorted(replay.subset(picks).clips, key=lambda clip: clip.label)
        ]
    return shown
