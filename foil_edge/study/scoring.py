"""The test clips' windows, read once and scored by many classifiers."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from tempfile import TemporaryFile

import numpy as np
import torch
from torch import Tensor

from foil_edge.audio.frontend import Floats, FrontEnd
from foil_edge.console import progress
from foil_edge.data.clip_audio import clip_audio
from foil_edge.data.dataset import Clip
from foil_edge.runtime.clips import combine, vote, voters
from foil_edge.runtime.evaluation import Accuracy, summarize
from foil_edge.training.data.sampler import BATCH
from foil_edge.training.device import device
from foil_edge.training.models.backbone import Backbone
from foil_edge.training.run import FloatScorer, Run


class ScoringSet:
    def __init__(
        self,
        clips: Sequence[Clip],
        classes: Sequence[str],
        front_end: FrontEnd,
        window_s: float,
        scratch: Path,
        pooled: bool,
    ) -> None:
        self.clips, self.classes = clips, classes
        self._peaks: list[list[float]] = [[] for _ in clips]
        rows: list[list[int]] = [[] for _ in clips]  # of each clip's windows in the file
        with TemporaryFile(dir=scratch) as file:
            for places, blocks in clip_audio(clips, "reading test clips"):
                for peak, window in voters(blocks, front_end, window_s, pooled):
                    for place in places:
                        self._peaks[place].append(peak)
                        rows[place].append(file.tell() // window.nbytes)
                    file.write(window.tobytes())
            file.flush()
            self._windows = np.memmap(file, np.float32, "r").reshape(-1, *window.shape)
        self._rows = np.concatenate(rows)
        self.clip_of_window = np.repeat(np.arange(len(clips)), [len(each) for each in self._peaks])
        self._embeddings: dict[Backbone, Tensor] = {}

    @torch.no_grad()
    def embeddings(self, network: Backbone) -> Floats:
        """In float32, as `evaluate` has them: (windows, embedding)."""
        if network not in self._embeddings:
            starts = progress(range(0, len(self._rows), BATCH), "embedding test clips")
            batches = (torch.tensor(self._windows[self._rows[at : at + BATCH]]) for at in starts)
            self._embeddings[network] = torch.cat([network(x.to(device())).cpu() for x in batches])
        return self._embeddings[network].numpy()

    def by_output_layer(self, network: Backbone) -> Tensor:
        """(windows, classes) probabilities."""
        embeddings = torch.from_numpy(self.embeddings(network)).to(device())
        return network.output(embeddings)[:, :-1].softmax(1).cpu()

    def _by_clip(self, *columns: Floats) -> Iterator[list[tuple[float, tuple[Floats, ...]]]]:
        """Each clip's windows: their peak levels, and their rows of `columns`."""
        rows = zip(*columns, strict=True)
        return ([(peak, next(rows)) for peak in peaks] for peaks in self._peaks)

    def chosen(self, run: Run) -> list[str]:
        """Each clip's class, with windows combined as `classify` combines them."""
        scorer, embeddings = FloatScorer(run), map(self.embeddings, run.backbones.values())
        return [combine(scorer, votes).likeliest for votes in self._by_clip(*embeddings)]

    def accuracy(self, run: Run) -> dict[str, Accuracy]:
        """On each domain."""
        return summarize(self.clips, self.chosen(run)).domains

    def accuracy_of(self, probabilities: Tensor, run: Run) -> dict[str, Accuracy]:
        """Of other (windows, classes) probabilities, weighted as the run's own would be."""
        presence = (
            FloatScorer(run).predict(list(map(self.embeddings, run.backbones.values()))).presence
        )
        chosen = []
        for votes in self._by_clip(probabilities.numpy(), presence):
            peaks, rows = zip(*votes, strict=True)
            chosen.append(
                self.classes[int(vote(peaks, *map(np.array, zip(*rows, strict=True))).argmax())]
            )
        return summarize(self.clips, chosen).domains

    def accuracy_by_stage(self, run: Run, systems: Sequence[str] = ()) -> list[dict[str, Accuracy]]:
        """A checkpoint whose classes gave way to the user's has no stage to score."""
        return [self.accuracy(earlier) for earlier in run.history(systems) if earlier.classes]
