"""A model's folder, opened to change what it has been taught."""

from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path

import msgspec
import numpy as np

from foil_edge.audio.frontend import Floats
from foil_edge.data.dataset import BACKGROUND
from foil_edge.errors import FoilError
from foil_edge.runtime.manifest import Manifest
from foil_edge.runtime.taught import Taught, TaughtLayer
from foil_edge.storage.arrays import npz_bytes, read_npz
from foil_edge.storage.writing import Writer
from foil_edge.teaching.fitting import Fitter
from foil_edge.teaching.kit import Kit
from foil_edge.training.data.known_clips import KnownClip, read_known
from foil_edge.training.head.examples import NOTHING, Examples
from foil_edge.training.head.linear import Linear

MOST_RECALLED = 1500  # stored windows in a fit, so that it takes no longer as rounds add up

_FORGOTTEN = -2


class TaughtModel:
    """`taught`, `layer` and `clips` change in memory, until `saved` writes them."""

    def __init__(self, folder: Path, manifest: Manifest) -> None:
        if manifest.kit is None:
            raise FoilError(
                f"{folder} was exported without what teaching needs. Export its run again: "
                "foil-edge export --int8. A run of format 1 must first learn a domain with `train`."
            )
        self.folder, self.manifest, self.kit = folder, manifest, Kit.load(folder, manifest.kit)
        self.taught = manifest.taught or Taught()
        self.clips = read_known(folder, self.taught.clips)
        self.files = list(self.taught.examples)
        size = self.kit.negatives.embeddings.shape[1]
        self.layer = Linear(np.zeros((0, size), np.float32), np.zeros(0, np.float32))
        if self.taught.layer:
            self.layer = Linear(**read_npz(folder, self.taught.layer))
        self._sizes = manifest.kit.embedding_sizes

    @cached_property
    def fitter(self) -> Fitter:
        return Fitter(self.manifest.head, self.kit, self._sizes, self.manifest.window_s)

    @property
    def sources(self) -> dict[str, list[int]]:
        """The classes, each with the exported ones that it stands for."""
        return self.taught.sources(self.manifest.head)

    @property
    def counted(self) -> list[KnownClip]:
        """The clips that the layer is fitted to."""
        return [clip for clip in self.clips if clip.label and not clip.in_run]

    def on_top(self) -> TaughtLayer:
        return TaughtLayer(self.manifest.head, self.taught, *self.layer)

    def stored(self, classes: Sequence[str]) -> Iterator[Examples]:
        """Each file's examples of the clips that still count, labelled by index in `classes`."""
        indices = {name: at for at, name in enumerate(classes)} | {BACKGROUND: NOTHING}
        labels = {NOTHING: NOTHING} | {c.number: indices[c.label or ""] for c in self.counted}
        others = {c.number: [indices[n] for n in c.others if n in indices] for c in self.counted}
        absent = {c.number: [indices[n] for n in c.absent if n in indices] for c in self.counted}
        labels |= {c.number: _FORGOTTEN for c in self.counted if c.absent and not absent[c.number]}
        for file in self.files:
            examples = Examples(**read_npz(self.folder, file))
            now = [labels.get(number, _FORGOTTEN) for number in examples.clips.ravel().tolist()]
            pairs = np.array(now, np.int16).reshape(-1, 2)
            heard, unheard = examples.of_clips(others), examples.of_clips(absent)
            yield replace(examples, labels=pairs, others=heard, absent=unheard).subset(
                (pairs != _FORGOTTEN).all(axis=1)
            )

    def recalled(self, classes: Sequence[str]) -> Examples:
        """A sample of the stored examples, with an equal share for each label."""
        counts = Counter(clip.label for clip in self.counted)
        share = MOST_RECALLED / max(1, len(counts))
        quotas = {c.number: share / counts[c.label] for c in self.counted}
        rng, parts = np.random.default_rng(0), [self.kit.negatives.subset(np.arange(0))]
        for examples in self.stored(classes):
            numbers, at, rows = np.unique(
                examples.clips[:, 0], return_inverse=True, return_counts=True
            )
            chances = np.array([quotas[number] for number in numbers.tolist()]) / rows
            parts.append(examples.subset(rng.random(len(examples)) < chances[at]))
        return Examples.concatenate(parts)

    def detecting(self, renamed: dict[str, str | None]) -> Taught:
        """With a detector for each class that has clips."""
        labels = dict.fromkeys(clip.label for clip in self.counted)
        return Taught(renamed, [name for name in labels if name and name != BACKGROUND])

    def refit(
        self, taught: Taught, examples: Examples, stale: Collection[str], fresh: int = 0
    ) -> None:
        """The last `fresh` of the examples are new."""
        is_fresh = np.arange(len(examples)) >= len(examples) - fresh
        self.taught, self.layer = self.fitter.fit(
            (self.taught, self.layer), taught, self.clips, examples, stale, is_fresh
        )

    def saved(self, writer: Writer, new: Examples | None = None) -> Manifest:
        """The manifest to publish. What describes single clips is for its owner alone to read."""
        if new:
            self.files.append(writer.add("taught", "npz", npz_bytes(new.arrays()), private=True))
        layer: dict[str, Floats] = self.layer._asdict()
        taught = msgspec.structs.replace(
            self.taught,
            layer=writer.add("layer", "npz", npz_bytes(layer)),
            clips=writer.add("clips", "json", msgspec.json.encode(self.clips), private=True),
            examples=self.files,
        )
        return msgspec.structs.replace(self.manifest, taught=taught)
