"""What export gives a model so that it can be taught. None of it describes a single clip."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from foil_edge.audio.frontend import Floats
from foil_edge.runtime.head import with_overlap
from foil_edge.runtime.manifest import StoredKit
from foil_edge.storage.arrays import npz_bytes, read_npz
from foil_edge.storage.writing import Writer
from foil_edge.training.data.mel_cache import MelCache
from foil_edge.training.data.other_sounds import OtherSounds
from foil_edge.training.head.effect import holding
from foil_edge.training.head.examples import NOTHING, Examples
from foil_edge.training.head.linear import Linear

NEGATIVES, COVERS = 1400, 40
LEAST_CLIPS = 3  # the mean of fewer would describe them
CLIPS_A_DIRECTION, MOST_DIRECTIONS = 3, 8
_MOST_SUMMARIZED = 500  # windows of a class


@dataclass(frozen=True)
class Summaries:
    """A Gaussian for each exported class that had enough clips."""

    labels: NDArray[np.int64]  # (summaries,)
    means: NDArray[np.float16]  # (summaries, size)
    directions: NDArray[np.float16]  # (summaries, directions, size): each a standard deviation long
    rest: Floats  # (summaries,): the root of the variance in all other directions

    @classmethod
    def of(cls, examples: Examples, classes: int) -> "Summaries":
        size, rng = examples.embeddings.shape[1], np.random.default_rng(0)
        labels, means, rest = [], [], []
        directions = np.zeros((classes, MOST_DIRECTIONS, size), np.float16)
        for label in range(classes):
            rows = rng.permutation(np.flatnonzero(holding(examples, label)))[:_MOST_SUMMARIZED]
            numbers = examples.clips[rows][examples.labels[rows] == label]
            if (clips := len(np.unique(numbers))) < LEAST_CLIPS:
                continue
            x = examples.embeddings[rows].astype(np.float32)
            _, values, vectors = np.linalg.svd(x - x.mean(axis=0), full_matrices=False)
            deviations, count = (
                values / len(x) ** 0.5,
                min(clips // CLIPS_A_DIRECTION, MOST_DIRECTIONS),
            )
            directions[label, :count] = deviations[:count, None] * vectors[:count]
            labels.append(label)
            means.append(x.mean(axis=0))
            rest.append(np.linalg.norm(deviations[count:]))
        return cls(
            np.array(labels, np.int64),
            np.array(means, np.float16).reshape(-1, size),
            directions[labels],
            np.array(rest, np.float32),
        )

    def draw(self, label: int, count: int, spread: Floats, rng: Generator) -> Floats:
        """Stand-ins for a class's windows. `spread` has deviations of a mean square of one."""
        at = self.labels.tolist().index(label)
        weights = rng.standard_normal((count, MOST_DIRECTIONS), np.float32)
        x = weights @ self.directions[at].astype(np.float32) + self.means[at].astype(np.float32)
        return x + self.rest[at] * spread[rng.integers(len(spread), size=count)]


@dataclass(frozen=True)
class Kit:
    negatives: Examples  # mixtures of replay
    covers: OtherSounds  # replay, to mix under clips
    detectors: Linear  # the exported classes', in float
    overlap: Linear | None  # likewise, if they have overlap detectors
    summaries: Summaries

    @classmethod
    def of(
        cls,
        negatives: Examples,
        others: MelCache,
        detectors: Linear,
        overlap: Linear | None,
        examples: Examples | None,
    ) -> "Kit":
        rng = np.random.default_rng(0)
        negatives = negatives.subset(np.sort(rng.permutation(len(negatives))[:NEGATIVES]))
        covers = OtherSounds(np.zeros((0, 0, 0), np.uint8), np.zeros(0, np.int64))
        if others:
            covers = OtherSounds.of(others.subset(rng.permutation(len(others))[:COVERS]))
        examples = examples or negatives.subset(negatives.labels[:, 0] != NOTHING)
        summaries = Summaries.of(examples, len(detectors.bias))
        return cls(negatives, covers, detectors, overlap, summaries)

    def logits(self, x: Floats) -> Floats:
        """As the exported head gives them for its detectors: (n, exported classes)."""
        detections = self.detectors(x)
        return with_overlap(detections, self.overlap(x)) if self.overlap else detections

    def save(self, writer: Writer, networks: str, sizes: list[int]) -> StoredKit:
        """The large part is a file of its own, which later exports share."""
        shared = self.negatives.arrays() | {f"cover_{k}": v for k, v in vars(self.covers).items()}
        own = dict(vars(self.summaries))
        for prefix, layer in ("", self.detectors), ("overlap_", self.overlap):
            if layer:
                own[f"{prefix}weight"] = layer.weight.astype(np.float16)
                own[f"{prefix}bias"] = layer.bias
        return StoredKit(
            networks,
            sizes,
            writer.add("negatives", "npz", npz_bytes(shared)),
            writer.add("summaries", "npz", npz_bytes(own)),
        )

    @classmethod
    def load(cls, folder: Path, stored: StoredKit) -> "Kit":
        shared, own = read_npz(folder, stored.negatives), read_npz(folder, stored.summaries)
        covers = OtherSounds(shared.pop("cover_levels"), shared.pop("cover_labels"))

        def layer(prefix: str) -> Linear:
            return Linear(own.pop(f"{prefix}weight").astype(np.float32), own.pop(f"{prefix}bias"))

        overlap = layer("overlap_") if "overlap_weight" in own else None
        return cls(Examples(**shared), covers, layer(""), overlap, Summaries(**own))
