"""The test clips' windows, read once and scored by many classifiers."""

from collections.abc import Sequence
from pathlib import Path
from tempfile import TemporaryFile

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from foil_edge.audio.decode import read_blocks
from foil_edge.audio.frontend import BANDS
from foil_edge.console import progress
from foil_edge.data.dataset import Clip
from foil_edge.runtime.clips import combine, voters
from foil_edge.runtime.evaluation import Accuracy, summarize
from foil_edge.runtime.head import Verdict
from foil_edge.runtime.timing import window_frames
from foil_edge.training.device import device
from foil_edge.training.models.backbone import Network, quick_embeddings
from foil_edge.training.head.embeddings import BATCH
from foil_edge.training.run import FloatScorer, Run, Stage


class Examination:
    def __init__(
        self, clips: Sequence[Clip], classes: Sequence[str], window_s: float, scratch: Path
    ) -> None:
        self.clips, self.classes = clips, classes
        self._peaks: list[list[float]] = []
        with TemporaryFile(dir=scratch) as file:
            for clip in progress(clips, "reading test clips"):
                self._peaks.append([])
                for peak, window in voters(read_blocks(clip.path), window_s):
                    self._peaks[-1].append(peak)
                    file.write(window.tobytes())
            file.flush()
            self._windows = np.memmap(file, np.float32, "r").reshape(
                -1, window_frames(window_s), BANDS
            )
        self.clip_of_window = np.repeat(np.arange(len(clips)), [len(each) for each in self._peaks])
        self._embeddings: dict[Network, Tensor] = {}

    @torch.no_grad()
    def embeddings(self, network: Network) -> Tensor:
        """(windows, embedding)."""
        if network not in self._embeddings:
            batches = (
                torch.tensor(self._windows[at : at + BATCH])
                for at in range(0, len(self._windows), BATCH)
            )
            self._embeddings[network] = torch.cat([quick_embeddings(network, x) for x in batches])
        return self._embeddings[network]

    def rows(self, run: Run, networks: Sequence[str]) -> Tensor:
        return torch.cat(
            [F.normalize(self.embeddings(run.members[name].network)) for name in networks], 1
        )

    def by_stage(self, run: Run, stage: Stage) -> Tensor:
        """(windows, classes) probabilities, as the classifier stood then."""
        return (self.rows(run, stage.networks) @ stage.prototypes.T).softmax(1)

    def by_output_layer(self, network: Network) -> Tensor:
        return network.output(self.embeddings(network).to(device()))[:, :-1].softmax(1).cpu()

    def presence(self, run: Run) -> Tensor:
        embeddings = [self.embeddings(member.network).numpy() for member in run.members.values()]
        return torch.from_numpy(FloatScorer(run).judge(embeddings).presence)

    def accuracy(self, probabilities: Tensor, presence: Tensor) -> dict[str, Accuracy]:
        """On each domain, with windows combined as `classify` combines them."""
        verdicts = map(Verdict, probabilities.numpy(), presence.numpy())
        votes = ([(peak, next(verdicts)) for peak in peaks] for peaks in self._peaks)
        return summarize(
            self.clips, [self.classes[int(combine(each).argmax())] for each in votes]
        ).domains
