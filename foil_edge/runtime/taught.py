"""What was taught on the device: a float layer on top of the exported classifier.

A class is heard if its exported detector or its taught one hears it. Its veto lowers the score of
what is like a known false alarm. So clips of a class never lower its score, false alarms never
raise it, and a class with neither keeps its exported score.
"""

from pathlib import Path

import msgspec
import numpy as np

from foil_edge.audio.frontend import Floats
from foil_edge.runtime.head import Head, Part
from foil_edge.storage.arrays import read_npz
from foil_edge.storage.files import File

NEVER = np.float32(-30)  # the logit of a detector that does not exist
_GOING_ON = np.float32(6)  # the recency of a class that has none
_RIVAL = np.float32(-2)  # in a clip, a taught detector must beat this and the exported ones


class Taught(msgspec.Struct, frozen=True):
    renamed: dict[str, str | None] = {}  # by exported class. None removes it.
    detected: list[str] = []  # the classes that have a taught detector
    vetoed: list[str] = []
    layer: File | None = None  # rows for `detected`, for their recency, and for `vetoed`
    clips: File | None = None  # which clips were taught, and as what
    examples: list[File] = []  # their embedded windows, a file for each `teach`

    def sources(self, exported: Head) -> dict[str, list[int]]:
        """The classes in order, each with the exported classes that it stands for."""
        sources: dict[str, list[int]] = {}
        for index, name in enumerate(exported.classes):
            if (now := self.renamed.get(name, name)) is not None:
                sources.setdefault(now, []).append(index)
        return sources | {name: [] for name in self.detected if name not in sources}

    def head(self, exported: Head) -> Head:
        """It describes the logits that `TaughtLayer` gives."""
        sources, count = self.sources(exported), len(exported.classes)
        sizes: dict[Part, int] = {**exported.parts, "recency": count}
        parts: dict[Part, int] = {
            part: size if part == "audioset" else size // count * len(sources)
            for part, size in sizes.items()
            if part != "overlap"  # the exported detectors have taken it in
        }
        alerts = None
        if exported.alerts is not None:
            names = [*(self.renamed.get(name, name) for name in exported.alerts), *self.detected]
            alerts = [name for name in dict.fromkeys(names) if name is not None]
        return Head(
            list(sources),
            [exported.thresholds[each[0]] if each else 0.5 for each in sources.values()],
            parts,
            multi_label=exported.multi_label,
            pools_embeddings=exported.pools_embeddings,
            alerts=alerts,
        )


def threshold_logits(head: Head) -> Floats:
    chances = np.clip(head.thresholds, 1e-6, 1 - 1e-6)
    return np.log(chances / (1 - chances)).astype(np.float32)


class TaughtLayer:
    """It has three rows for a class at most, however often the class is taught."""

    def __init__(self, exported: Head, taught: Taught, weight: Floats, bias: Floats) -> None:
        self.head, self.weight, self.bias = taught.head(exported), weight, bias
        self._exported, sources = exported, list(taught.sources(exported).values())
        width = max(1, *map(len, sources))
        self._sources = np.array([(each * width)[:width] or [0] * width for each in sources]).T
        self._is_new = np.array([not each for each in sources])
        self._detected, self._vetoed = (
            np.array([self.head.classes.index(name) for name in names], np.intp)
            for names in (taught.detected, taught.vetoed)
        )
        self._thresholds = threshold_logits(self.head)

    @classmethod
    def load(cls, folder: Path, exported: Head, taught: Taught) -> "TaughtLayer":
        assert taught.layer
        return cls(exported, taught, **read_npz(folder, taught.layer))

    def _by_class(self, exported: Floats) -> Floats:
        """(..., exported classes) -> (..., classes). A merged class takes the highest."""
        return np.where(self._is_new, NEVER, exported[..., self._sources].max(axis=-2))

    def _outputs(self, joined: Floats) -> tuple[Floats, Floats, Floats]:
        """The taught detectors and their recency, which are zero at a threshold, and the vetoes."""
        outputs, count = joined @ self.weight.T + self.bias, len(self._detected)
        return outputs[..., :count], outputs[..., count : 2 * count], outputs[..., 2 * count :]

    def _combined(self, logits: Floats, taught: Floats, vetoes: Floats) -> Floats:
        logits, at = logits.copy(), self._detected
        logits[..., at] = np.maximum(logits[..., at], taught + self._thresholds[at])
        logits[..., self._vetoed] += np.minimum(vetoes, 0)
        return logits

    def margins(self, detections: Floats, joined: Floats) -> Floats:
        """How far over its threshold each class is, given the exported detectors' logits."""
        taught, _, vetoes = self._outputs(joined)
        return self._combined(self._by_class(detections), taught, vetoes) - self._thresholds

    def __call__(self, logits: Floats, joined: Floats) -> Floats:
        """The exported head's logits for one window, and its embeddings at length one."""
        parts = {part: logits[span] for part, span in self._exported.spans.items()}
        own: Part = "detectors" if "detectors" in parts else "classes"
        taught, taught_recency, vetoes = self._outputs(joined)
        exported, at = self._by_class(parts[own]), self._detected
        parts[own] = detections = self._combined(exported, taught, vetoes)
        recency = np.full_like(exported, _GOING_ON)
        if "recency" in parts:
            recency = self._by_class(parts["recency"])
        recency[at] = np.where(
            taught + self._thresholds[at] > exported[at], taught_recency, recency[at]
        )
        parts["recency"] = recency
        if own == "detectors":
            # `classify` follows the detectors wherever teaching has changed them.
            named = self._by_class(parts["classes"].reshape(-1, len(self._exported.classes)))
            named += np.minimum(0, np.minimum(detections, 0) - np.minimum(exported, 0))
            lead = np.minimum(taught, detections[at]) - max(
                np.minimum(exported, detections).max(), _RIVAL
            )
            named[:, at] = np.maximum(named[:, at], named.max(axis=1, keepdims=True) + lead)
            parts["classes"] = named.ravel()
        return np.concatenate([parts[part] for part in self.head.parts])
