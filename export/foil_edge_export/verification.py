"""INT8 against float, through the real runtimes and the files as written."""

from collections.abc import Sequence

import numpy as np
import torch

from foil_edge.audio.frontend import Floats
from foil_edge.console import progress
from foil_edge.errors import FoilError
from foil_edge.runtime.head import concatenate
from foil_edge.runtime.manifest import Agreement
from foil_edge.runtime.model import Model
from foil_edge.runtime.stream import Stream
from foil_edge.training.device import device
from foil_edge.training.run import FloatScorer, Run

LEAST_MEAN_COSINE = 0.98
# Where float prefers one class by this margin of probability, INT8 must nearly always agree.
CLEAR_MARGIN, LEAST_SAME_PERCENT = 0.2, 90
STREAMED_WINDOWS = 8

Embeddings = Sequence[Sequence[Floats]]  # for each window, each network's


def _refusal(model: Model, fault: str) -> FoilError:
    return FoilError(
        f"The model is refused: in {model.format}, {fault}. "
        "Try --calibration-audio with real recordings."
    )


def _agreements(model: Model, graph: str, ours: Embeddings, theirs: Embeddings) -> list[Agreement]:
    result = []
    for place, network in enumerate(model.manifest.networks):
        a, b = (concatenate([np.stack([each[place] for each in x])]) for x in (ours, theirs))
        cosines = (a * b).sum(axis=1)
        if not cosines.mean() >= LEAST_MEAN_COSINE:
            raise _refusal(
                model,
                f"the INT8 embeddings of {network.name}'s {graph} (expert {network.expert}) have a "
                f"mean cosine of {cosines.mean():.3f} to the float ones, under {LEAST_MEAN_COSINE}",
            )
        result.append(Agreement(round(float(cosines.mean()), 5), round(float(cosines.min()), 5)))
    return result


class Verifier:
    """Checks whole windows, and the step on a recording of some of them, one after another."""

    def __init__(self, run: Run, windows: Sequence[Floats], hop_s: float) -> None:
        self._scorer, self._windows = FloatScorer(run), windows
        self._whole = [self._scorer.embed(x) for x in progress(windows, "float embeddings")]
        hop, frames = run.front_end.frames_in(hop_s), run.window_frames
        recording = np.concatenate(windows[:: -(-len(windows) // STREAMED_WINDOWS)])
        self._hops = np.split(recording[: len(recording) // hop * hop], len(recording) // hop)
        self._checked = range(len(self._hops) - 1, -1, -max(1, frames // hop))[::-1]
        context = frames + max(network.receptive_field_frames for network in run.backbones.values())
        heard = np.concatenate([run.front_end.silence(context), *self._hops])
        self._streamed = []
        for number in self._checked:
            latest = torch.from_numpy(heard[None, (number + 1) * hop :][:, :context]).to(device())
            self._streamed.append(
                [n.streamed(latest, frames)[0].cpu().numpy() for n in run.backbones.values()]
            )

    def check(self, model: Model) -> tuple[list[Agreement], float]:
        """Each network's agreement on whole windows, and the percentage of same answers."""
        whole = list(map(model.embed, self._windows))
        agreements = _agreements(model, "window graph", whole, self._whole)
        steps = list(map(Stream(model).step, self._hops))
        streamed = [steps[number] for number in self._checked]
        _agreements(model, "step", streamed, self._streamed)
        ours = np.stack([model.predict(each).probabilities for each in (*whole, *streamed)])
        theirs = np.stack(
            [self._scorer.predict(each).probabilities for each in (*self._whole, *self._streamed)]
        )
        same, ranked = ours.argmax(1) == theirs.argmax(1), np.sort(np.pad(theirs, ((0, 0), (1, 0))))
        clear = same[ranked[:, -1] - ranked[:, -2] >= CLEAR_MARGIN]
        if 100 * (clear.sum() + 1) < LEAST_SAME_PERCENT * len(clear):  # one miss says little
            raise _refusal(
                model,
                f"INT8 picks the float class on {clear.mean():.0%} of the windows where float is "
                f"sure of it, under {LEAST_SAME_PERCENT}%",
            )
        return agreements, round(100 * float(same.mean()), 1)
