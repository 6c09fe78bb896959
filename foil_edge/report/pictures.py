"""Replayed log-mels and the curve of events, as images. The page writes the names as text."""

import base64
import io
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from matplotlib.figure import Figure
from matplotlib.image import imsave

from foil_edge.audio.frontend import Floats
from foil_edge.runtime.event_evaluation import OperatingPoint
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


def _data_url(png: io.BytesIO) -> str:
    return f"data:image/png;base64,{base64.b64encode(png.getvalue()).decode()}"


def curve_picture(curve: Sequence[OperatingPoint]) -> str:
    figure, png = Figure(figsize=(6, 3.6), layout="constrained"), io.BytesIO()
    axes = figure.subplots()
    points = [(point.false_events_per_hour, point.recall or 0) for point in curve]
    axes.plot(*zip(*points, strict=True), "o-", clip_on=False)
    for at, point in dict(zip(points, curve, strict=True)).items():
        axes.annotate(f"{point.sensitivity:g}", at, xytext=(4, -12), textcoords="offset points")
    axes.set_xscale("symlog", linthresh=10)
    axes.xaxis.set_major_formatter("{x:g}")
    axes.set(xlabel="False events an hour", ylabel="Sounds found, %", xlim=(0, None), ylim=(0, 100))
    figure.savefig(png, format="png", dpi=120)
    return _data_url(png)


def _address(log_mel: Floats) -> str:
    png, peak = io.BytesIO(), float(log_mel.max())
    floor = max(float(log_mel.min()), peak - RANGE_DB)
    imsave(png, log_mel.T, floor, peak, "magma", "png", "lower")
    return _data_url(png)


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
