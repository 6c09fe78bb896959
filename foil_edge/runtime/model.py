"""An exported model, ready to run."""

import os
from functools import cached_property
from pathlib import Path

from foil_edge.audio.frontend import Floats
from foil_edge.errors import FoilError
from foil_edge.runtime.backends import FORMAT_OF_BACKEND, SESSION_OF_FORMAT, Session, run_whole
from foil_edge.runtime.head import Verdict
from foil_edge.runtime.manifest import MODEL_FORMAT, FrontEndSpec, GraphEntry
from foil_edge.storage.files import checked


class Model:
    """Graphs are checked and loaded when first used. Use a model from one thread at a time."""

    def __init__(
        self, folder: str | os.PathLike[str], backend: str | None = None, threads: int = 1
    ) -> None:
        self.folder, self.threads = Path(folder), threads
        self.manifest = manifest = MODEL_FORMAT.read(self.folder)
        if manifest.front_end != FrontEndSpec():
            raise FoilError(f"{folder} needs another front end than this foil-edge has.")
        usable = [b for b, form in FORMAT_OF_BACKEND.items() if form in manifest.classifier.files]
        self.backend = backend or next(iter(usable), "litert")
        if self.backend not in usable:
            raise FoilError(
                f"{folder} has no graphs for the back end {self.backend}. It runs on: "
                f"{', '.join(usable)}. `foil-edge export --int8 --format both` writes all."
            )
        self.format = FORMAT_OF_BACKEND[self.backend]
        self.head, self.classes = manifest.head, manifest.head.classes
        self.window_s, self.hop_s = manifest.window_s, manifest.hop_s
        self._classifier = self._open(manifest.classifier)

    def path_of(self, graph: GraphEntry) -> Path:
        return checked(self.folder, graph.files[self.format])

    def _open(self, graph: GraphEntry) -> Session:
        return SESSION_OF_FORMAT[self.format](self.path_of(graph), self.threads)

    @cached_property
    def window_sessions(self) -> list[Session]:
        return [self._open(network.window) for network in self.manifest.networks]

    @cached_property
    def step_sessions(self) -> list[Session]:
        return [self._open(network.each_hop) for network in self.manifest.networks]

    def judge(self, embeddings: list[Floats]) -> Verdict:
        return self.head.judge(embeddings, lambda z: run_whole(self._classifier, z))

    def score(self, window: Floats) -> Verdict:
        """The verdict on one whole window of log-mels: (frames, bands)."""
        return self.judge([run_whole(session, window) for session in self.window_sessions])

    def classify(self, path: str | os.PathLike[str]) -> dict[str, float]:
        """Each class's probability for an audio file of any length."""
        from foil_edge.runtime.clips import classify_file

        return classify_file(self, Path(path))
