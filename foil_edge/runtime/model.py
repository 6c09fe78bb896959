"""An exported model, ready to run."""

import os
from collections.abc import Callable, Sequence
from functools import cached_property, partial
from pathlib import Path

from foil_edge.audio.frontend import FRONT_ENDS, Floats
from foil_edge.errors import FoilError
from foil_edge.runtime.backends import FORMAT_OF_BACKEND, SESSION_OF_FORMAT, Session, run_whole
from foil_edge.runtime.head import Prediction, concatenate
from foil_edge.runtime.manifest import MODEL_FORMAT, Manifest, StoredGraph
from foil_edge.runtime.taught import TaughtLayer
from foil_edge.storage.files import checked


class Model:
    """Graphs are checked and loaded when first used. Use a model from one thread at a time."""

    def __init__(
        self,
        folder: str | os.PathLike[str],
        backend: str | None = None,
        threads: int = 1,
        *,
        manifest: Manifest | None = None,
        open_graph: Callable[[StoredGraph], Session] | None = None,
    ) -> None:
        """A simulator may give a `manifest` of its own, and open the graphs itself."""
        self.folder, self.threads = Path(folder), threads
        self.manifest = manifest = manifest or MODEL_FORMAT.read(self.folder)
        if manifest.front_end not in FRONT_ENDS.values():
            raise FoilError(f"{folder} needs another front end than this foil-edge has.")
        usable = [b for b, form in FORMAT_OF_BACKEND.items() if form in manifest.classifier.files]
        self.backend = backend or next(iter(usable), "litert")
        if self.backend not in usable:
            raise FoilError(
                f"{folder} has no graphs for the back end {self.backend}. It runs on: "
                f"{', '.join(usable)}. `foil-edge export --int8 --format both` writes all."
            )
        self.format = FORMAT_OF_BACKEND[self.backend]
        taught = manifest.taught
        self._taught = taught and TaughtLayer.load(self.folder, manifest.head, taught)
        self.head = self._taught.head if self._taught else manifest.head
        self.classes = self.head.classes
        self.front_end, self.window_s = manifest.front_end, manifest.window_s
        self.hop_s, self.open_graph = manifest.hop_s, open_graph or self._load
        self._classifier = partial(run_whole, self.open_graph(manifest.classifier))

    def path_of(self, graph: StoredGraph) -> Path:
        return checked(self.folder, graph.files[self.format])

    def _load(self, graph: StoredGraph) -> Session:
        return SESSION_OF_FORMAT[self.format](self.path_of(graph), self.threads)

    @cached_property
    def window_sessions(self) -> list[Session]:
        return [self.open_graph(network.window) for network in self.manifest.networks]

    @cached_property
    def step_sessions(self) -> list[Session]:
        return [self.open_graph(network.each_hop) for network in self.manifest.networks]

    def logits(self, embeddings: Sequence[Floats]) -> Floats:
        logits = self.manifest.head.logits(embeddings, self._classifier)
        return self._taught(logits, concatenate(embeddings)) if self._taught else logits

    def predict(self, embeddings: Sequence[Floats]) -> Prediction:
        return self.head.predict(self.logits(embeddings))

    def embed(self, window: Floats) -> list[Floats]:
        """Each network's embedding of one whole window of log-mels: (frames, bands)."""
        return [run_whole(session, window) for session in self.window_sessions]

    def score(self, window: Floats) -> Prediction:
        return self.predict(self.embed(window))

    def classify(self, path: str | os.PathLike[str]) -> dict[str, float]:
        """Each class's probability for an audio file of any length."""
        from foil_edge.runtime.clips import classify_file

        return classify_file(self, Path(path)).scores
