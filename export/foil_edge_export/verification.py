"""INT8 against float, through the real runtimes and the files as written."""

from collections import defaultdict
from collections.abc import Sequence
from functools import partial
from pathlib import Path

import numpy as np

from foil_edge.audio.frontend import Floats
from foil_edge.console import progress
from foil_edge.errors import FoilError
from foil_edge.runtime.backends import SESSION_OF_FORMAT, run_whole
from foil_edge.runtime.head import concatenate
from foil_edge.runtime.manifest import Agreement, GraphEntry, GraphFormat
from foil_edge.training.run import FloatScorer

LEAST_MEAN_COSINE = 0.98


class Verifier:
    def __init__(self, scorer: FloatScorer, windows: Sequence[Floats], folder: Path) -> None:
        self._scorer, self._windows, self._folder = scorer, windows, folder
        self._float = [scorer.embed(window) for window in progress(windows, "float embeddings")]
        # For each network so far, (windows, embedding).
        self._int8: dict[GraphFormat, list[Floats]] = defaultdict(list)

    def check_network(
        self, name: str, expert: str, graph: GraphEntry
    ) -> dict[GraphFormat, Agreement]:
        """Call this for each network of the run, in order."""
        result = {}
        for form, file in graph.files.items():
            session = SESSION_OF_FORMAT[form](self._folder / file.name, 1)
            place = len(self._int8[form])
            ours = np.stack([run_whole(session, window) for window in self._windows])
            theirs = np.stack([embeddings[place] for embeddings in self._float])
            cosines = (concatenate([ours]) * concatenate([theirs])).sum(axis=1)
            result[form] = Agreement(
                round(float(cosines.mean()), 5), round(float(cosines.min()), 5)
            )
            if not cosines.mean() >= LEAST_MEAN_COSINE:
                raise FoilError(
                    f"The model is refused: in {form}, the INT8 embeddings of {name} (expert "
                    f"{expert}) have a mean cosine of {cosines.mean():.3f} to the float ones, "
                    f"under {LEAST_MEAN_COSINE}. Try --calibration-audio with real recordings."
                )
            self._int8[form].append(ours)
        return result

    def same_class_percent(self, classifier: GraphEntry) -> dict[GraphFormat, float]:
        wanted = [self._scorer.judge(each).probabilities.argmax() for each in self._float]
        result = {}
        for form, file in classifier.files.items():
            product = partial(run_whole, SESSION_OF_FORMAT[form](self._folder / file.name, 1))
            verdicts = (
                self._scorer.head.judge(each, product)
                for each in zip(*self._int8[form], strict=True)
            )
            chosen = [verdict.probabilities.argmax() for verdict in verdicts]
            result[form] = round(100 * float(np.equal(chosen, wanted).mean()), 1)
        return result
