"""From the networks' embeddings to probabilities. Float runs and INT8 models share this."""

import heapq
from collections.abc import Callable, Sequence
from functools import cached_property
from itertools import accumulate
from typing import Literal, NamedTuple

import msgspec
import numpy as np

from foil_edge.audio.frontend import Floats

GATE_KINDS = 12  # the gate has this many logits for kinds of sound, then as many for background

Part = Literal["classes", "gate"]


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


def _softmax(logits: Floats) -> Floats:
    odds = np.exp(logits - logits.max(axis=-1, keepdims=True))
    return odds / odds.sum(axis=-1, keepdims=True)


class Head(msgspec.Struct, frozen=True, dict=True):
    classes: list[str]
    thresholds: list[float]  # the probability at which each class raises an event
    ensemble_size: int = msgspec.field(default=1, name="members")
    multi_label: bool = False
    # A linear head has a bias, and takes the first embedding at its own length.
    linear_bias: list[float] | None = msgspec.field(default=None, name="checkpoint_bias")

    def __post_init__(self) -> None:
        if not self.classes or len(self.thresholds) != len(self.classes):
            raise ValueError("there must be classes, and a threshold for each")

    @cached_property
    def parts(self) -> dict[Part, slice]:
        """Where each part's logits are among the classifier's outputs."""
        sizes: dict[Part, int] = {
            "classes": self.ensemble_size * len(self.classes),
            "gate": 2 * GATE_KINDS,
        }
        ends = dict(zip(sizes, accumulate(sizes.values()), strict=True))
        return {part: slice(end - sizes[part], end) for part, end in ends.items()}

    @property
    def outputs(self) -> int:
        return max(span.stop for span in self.parts.values())

    def predict(
        self, embeddings: Sequence[Floats], classifier: Callable[[Floats], Floats]
    ) -> Prediction:
        return self.from_logits(classifier(concatenate(embeddings)), lengths(embeddings[0]))

    def from_logits(self, outputs: Floats, first_length: Floats | float = 1.0) -> Prediction:
        logits, gate = outputs[..., self.parts["classes"]], outputs[..., self.parts["gate"]]
        if self.linear_bias is not None:
            logits = logits * first_length + np.array(self.linear_bias, np.float32)
        if self.multi_label:
            probabilities: Floats = (1 + np.tanh(logits / 2)) * np.float32(0.5)
        elif self.ensemble_size == 1:
            probabilities = _softmax(logits)
        else:
            each = logits.reshape(*logits.shape[:-1], self.ensemble_size, -1)
            probabilities = _softmax(each).mean(-2)
        return Prediction(probabilities, _softmax(gate)[..., :GATE_KINDS].sum(axis=-1))

    def named(self, probabilities: Floats) -> dict[str, float]:
        return dict(zip(self.classes, probabilities.tolist(), strict=True))
