"""The widest student whose step fits a latency budget on this machine."""

from pathlib import Path
from tempfile import TemporaryDirectory

from foil_edge.console import say
from foil_edge.errors import FoilError
from foil_edge.runtime.latency import profile
from foil_edge.runtime.model import Model
from foil_edge.runtime.timing import DEFAULT_HOP_S
from foil_edge.training.settings import Choices
from foil_edge_export.random_weights import export_random, random_run

WIDTHS = (2, 4, 6, 8, 12, 16, 24, 32, 48)


def _step_ms(width: int, window_s: float) -> float:
    with TemporaryDirectory() as folder:
        run = random_run(Choices(window=window_s, sizes={"width": width}), domains=1)
        export_random(run, Path(folder), ["tflite"], DEFAULT_HOP_S)
        return profile(Model(folder), seconds=0.2).experts[0].p50_ms


def width_within(budget_ms: float, widest: int, window_s: float) -> int:
    fitting = None
    for width in (*(each for each in WIDTHS if each < widest), widest):
        step_ms = _step_ms(width, window_s)
        say(f"Width {width} takes {step_ms:.3f} ms a step here.")
        if step_ms > budget_ms:
            break
        fitting = width
    if fitting is None:
        raise FoilError(f"No student fits {budget_ms:g} ms: the narrowest takes {step_ms:.3f} ms.")
    return fitting
