"""A frozen network's INT8 form: tuned once, kept in its run, and quick to embed with."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from foil_edge.audio.frontend import Floats
from foil_edge.runtime.backends import LiteRtSession, run_whole
from foil_edge.training.head.detection import ExampleMaker, float_embedder
from foil_edge.training.head.examples import Embed
from foil_edge.training.pretrained import with_other_sounds
from foil_edge.training.run import ExpertNetwork, Run
from foil_edge_calibration.inputs import for_tuning
from foil_edge_export.lowering import Lowering
from foil_edge_export.quantization import Quantization
from foil_edge_export.tflite_writer import write_tflite
from foil_edge_export.tuning import needs_tuning, tune

TUNING_FRAMES = 128


def int8_embedder(expert: ExpertNetwork, frames: int) -> Embed:
    """Where there is an INT8 form, the head is fitted to the very embeddings that it will meet."""
    if not expert.quantization:
        return float_embedder(expert, frames)
    graph = Lowering(expert.network).whole(frames)
    with TemporaryDirectory() as folder:
        path = Path(folder) / "window.tflite"
        path.write_bytes(write_tflite(graph, Quantization.from_arrays(expert.quantization)))
        session = LiteRtSession(path, 1)
    return lambda windows: np.stack([run_whole(session, window) for window in windows])


def tuned(run: Run, name: str, more: Sequence[Floats] = ()) -> Quantization:
    """Tuned on the run's other sounds and on `more` windows. It then serves any window and hop."""
    frames = min(TUNING_FRAMES, run.window_frames)
    windows = [*for_tuning(run, frames), *(window[-frames:] for window in more)]
    return tune(Lowering(run.backbones[name]).whole(frames), windows, f"{name}: tuning INT8")


def prepared(run: Run) -> Run:
    """An imported run with the slow work done that every later `train` and `export` would need."""
    ((name, first),) = run.networks.items()
    if not needs_tuning(first.network):
        return run
    run = with_other_sounds(run)
    quantization = tuned(run, name)
    run = replace(run, networks={name: replace(first, quantization=quantization.to_arrays())})
    return replace(run, negatives=ExampleMaker(run, int8_embedder).negatives())
