"""From the networks' embeddings to the classifier's input, and from its output to probabilities.

Float runs and INT8 models share this. The classifier is one matrix. Its outputs are each member's
class logits, then the gate's logits for kinds of sound, then as many for kinds of background.
"""

import heapq
from collections.abc import Callable, Sequence
from typing import NamedTuple

import msgspec
import numpy as np

from foil_edge.audio.frontend import Floats

GATE_KINDS = 12


class Verdict(NamedTuple):
    probabilities: Floats  # (..., classes)
    presence: Floats  # (...,): the chance that this is any of the classes, and not background


def lengths(embedding: Floats) -> Floats:
    return np.sqrt(np.square(embedding).sum(axis=-1, keepdims=True)) + np.float32(1e-12)


def concatenate(embeddings: Sequence[Floats]) -> Floats:
    """Each network's embedding at length one, end to end: (..., all embeddings)."""
    return np.concatenate([embedding / lengths(embedding) for embedding in embeddings], axis=-1)


def likeliest(scores: dict[str, float], count: int = 1) -> list[tuple[str, float]]:
    return heapq.nlargest(count, scores.items(), key=lambda pair: pair[1])


def _softmax(logits: Floats) -> Floats:
    odds = np.exp(logits - logits.max(axis=-1, keepdims=True))
    return odds / odds.sum(axis=-1, keepdims=True)


class Head(msgspec.Struct, frozen=True):
    classes: list[str]
    thresholds: list[float]  # the probability at which each class raises an event
    members: int = 1  # an ensemble's systems
    multi_label: bool = False
    # An imported output layer has a bias, and takes its one embedding at its own length.
    checkpoint_bias: list[float] | None = None

    def __post_init__(self) -> None:
        if not self.classes or len(self.thresholds) != len(self.classes):
            raise ValueError("there must be classes, and a threshold for each")

    def judge(
        self, embeddings: Sequence[Floats], classifier: Callable[[Floats], Floats]
    ) -> Verdict:
        outputs = classifier(concatenate(embeddings))
        logits = outputs[..., : -2 * GATE_KINDS]
        if self.checkpoint_bias is not None:
            logits = logits * lengths(embeddings[0]) + np.array(self.checkpoint_bias, np.float32)
        if self.multi_label:
            probabilities: Floats = (1 + np.tanh(logits / 2)) * np.float32(0.5)
        elif self.members == 1:
            probabilities = _softmax(logits)
        else:
            probabilities = _softmax(logits.reshape(*logits.shape[:-1], self.members, -1)).mean(-2)
        presence = _softmax(outputs[..., -2 * GATE_KINDS :])[..., :GATE_KINDS].sum(axis=-1)
        return Verdict(probabilities, presence)

    def named(self, probabilities: Floats) -> dict[str, float]:
        return dict(zip(self.classes, probabilities.tolist(), strict=True))
