"""From the networks' embeddings to logits and probabilities, for runs and models alike."""

import heapq
from collections.abc import Callable, Sequence
from functools import cached_property
from itertools import accumulate
from typing import Literal, NamedTuple

import msgspec
import numpy as np

from foil_edge.audio.frontend import Floats

GATE_KINDS = 12  # the gate has this many logits for kinds of sound, then as many for background
OTHER_CLASS_LOGITS = 0.5  # how far over its threshold a class must be to open the others' `overlap`

# `classes` tells the classes apart in a clip. `detectors` tell whether each is in the window at
# all, `recency` whether it is still going on, and `overlap` whether it is there beside another
# class. `audioset` is a base's own output layer, beside the user's classes. A `gate` is what
# format 1 has in place of detectors.
Part = Literal["classes", "detectors", "recency", "overlap", "audioset", "gate"]


class Prediction(NamedTuple):
    probabilities: Floats  # (..., classes)
    presence: Floats  # (...,): the chance that this is any of the classes, and not background


def lengths(embedding: Floats) -> Floats:
    return np.sqrt(np.square(embedding).sum(axis=-1, keepdims=True)) + np.float32(1e-12)


def concatenate(embeddings: Sequence[Floats]) -> Floats:
    """Each network's embedding at length one, end to end: (..., all embeddings)."""
    return np.concatenate([embedding / lengths(embedding) for embedding in embeddings], axis=-1)


def likeliest(scores: dict[str, float], count: int = 1) -> list[tuple[str, float]]:
    return heapq.nlargest(count, scores.items(), key=lambda pair: pair[1])


def sigmoid(logits: Floats) -> Floats:
    return (1 + np.tanh(logits / 2)) * np.float32(0.5)


def softmax(logits: Floats) -> Floats:
    odds = np.exp(logits - logits.max(axis=-1, keepdims=True))
    return odds / odds.sum(axis=-1, keepdims=True)


def with_overlap(detections: Floats, overlap: Floats) -> Floats:
    """The detectors' logits, or the overlap detectors' while another class is heard.

    All are (..., classes). A sound under another gives weak evidence. That is enough here, as an
    overlap detector need only tell it from the other classes, and not from every sound there is.
    """
    if detections.shape[-1] < 2:
        return detections
    ranked = np.sort(detections)
    second, first = ranked[..., -2:-1], ranked[..., -1:]
    other = np.where(detections < first, first, second) - np.float32(OTHER_CLASS_LOGITS)
    return np.maximum(detections, np.minimum(overlap, other))


class Head(msgspec.Struct, frozen=True, dict=True):
    """The classifier is one matrix. Its outputs are the parts' logits, less their biases."""

    classes: list[str]
    thresholds: list[float]  # the score at which each class raises an event
    parts: dict[Part, int]  # how many outputs each has, in order
    biases: dict[Part, list[float]] = {}
    # A network's own output layer takes the first embedding at its own length.
    output_layer: Part | None = None
    multi_label: bool = False
    pools_embeddings: bool = False  # a clip is named by its windows' mean embedding
    alerts: list[str] | None = None  # the classes that raise events by default, if not all

    def __post_init__(self) -> None:
        if not self.classes or len(self.thresholds) != len(self.classes):
            raise ValueError("there must be classes, and a threshold for each")
        if not self.parts.get("classes") or self.parts["classes"] % len(self.classes):
            raise ValueError("the part `classes` must have outputs for each class")
        if any(len(bias) != self.parts.get(part) for part, bias in self.biases.items()):
            raise ValueError("a bias must be as long as its part")

    @cached_property
    def spans(self) -> dict[Part, slice]:
        ends = accumulate(self.parts.values())
        return {p: slice(end - self.parts[p], end) for p, end in zip(self.parts, ends, strict=True)}

    @cached_property
    def _bias(self) -> Floats:
        each = (self.biases.get(part, [0] * size) for part, size in self.parts.items())
        return np.concatenate(list(each), dtype=np.float32)

    def logits(
        self, embeddings: Sequence[Floats], classifier: Callable[[Floats], Floats]
    ) -> Floats:
        """Those of every part: (..., outputs). The `detectors` take in the `overlap`."""
        first, *others = embeddings
        length = lengths(first)
        joined = first / length
        outputs = classifier(
            np.concatenate([joined, concatenate(others)], -1) if others else joined
        )
        if self.output_layer:
            outputs[..., self.spans[self.output_layer]] *= length
        logits = outputs + self._bias
        if overlap := self.spans.get("overlap"):
            detections = logits[..., self.spans["detectors"]]
            detections[:] = with_overlap(detections, logits[..., overlap])
        return logits

    def probabilities(self, logits: Floats) -> Floats:
        """Among the classes. An ensemble's are the mean of its systems'."""
        own = logits[..., self.spans["classes"]]
        if self.multi_label:
            return sigmoid(own)
        return softmax(own.reshape(*own.shape[:-1], -1, len(self.classes))).mean(-2)

    def presence(self, logits: Floats) -> Floats:
        if "gate" in self.parts:
            return softmax(logits[..., self.spans["gate"]])[..., :GATE_KINDS].sum(axis=-1)
        return self.scores(logits).max(axis=-1)

    def scores(self, logits: Floats) -> Floats:
        """What `listen` reports of each class: its detector's score, where there are detectors."""
        if "detectors" in self.parts:
            return sigmoid(logits[..., self.spans["detectors"]])
        return self.probabilities(logits)

    def predict(self, logits: Floats) -> Prediction:
        return Prediction(self.probabilities(logits), self.presence(logits))

    def named(self, probabilities: Floats) -> dict[str, float]:
        return dict(zip(self.classes, probabilities.tolist(), strict=True))
