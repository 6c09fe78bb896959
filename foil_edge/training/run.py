"""A run in memory: the frozen experts, what is kept of each domain, and the classifier."""

import hashlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Literal

import msgspec
import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from foil_edge.audio.frontend import PANNS, Floats, FrontEnd
from foil_edge.data.audioset import HOUSEHOLD_ALERTS
from foil_edge.runtime.head import Head, Part, Prediction, with_overlap
from foil_edge.training.data.known_clips import KnownClip
from foil_edge.training.data.other_sounds import OtherSounds
from foil_edge.training.device import device
from foil_edge.training.head.embeddings import Embeddings
from foil_edge.training.head.examples import Examples
from foil_edge.training.head.linear import Linear
from foil_edge.training.models.backbone import Backbone
from foil_edge.training.replay.sketches import Sketches
from foil_edge.training.settings import Method, Settings

Origin = Literal["scratch", "checkpoint", "base", "student"]  # of the first network
# What tells the classes apart: cosine prototypes or logistic regression, over all the embeddings;
# or the first network's own output layer.
HeadKind = Literal["prototypes", "logistic", "linear"]
DETECTOR_PARTS: tuple[Part, ...] = "detectors", "recency", "overlap"


class Domain(msgspec.Struct, frozen=True):
    name: str
    labels: list[int]  # the classes that it taught, by index; a negative one is background
    clips: int
    held_out_accuracy: dict[str, float] | None = None  # micro and macro, in percent
    imported: bool = False  # it came as a checkpoint, with no clips

    @property
    def class_labels(self) -> list[int]:
        return [label for label in self.labels if label >= 0]


@dataclass(frozen=True)
class ExpertNetwork:
    """A frozen network, and the expert that it belongs to."""

    expert: str
    network: Backbone
    quantization: dict[str, NDArray[Any]] | None = None  # its INT8 form, where that is slow to make


@dataclass(frozen=True)
class Stage:
    """The classifier as it stood after one domain."""

    domain: str
    networks: list[str]
    weights: Tensor  # (classes so far, those networks' embeddings)
    head: HeadKind = "prototypes"
    bias: Tensor | None = None  # of logistic regression


@dataclass(frozen=True)
class StoredDetectors:
    """A linear layer for each of `DETECTOR_PARTS`, and what they promise.

    A student, a run with one class and a run of format 2 lack the last.
    """

    weights: Floats  # (layers, classes, the first system's embeddings)
    biases: Floats  # (layers, classes)
    found_percent: Floats  # (classes,): of validation windows, or NaN if there were none
    false_events_per_hour: Floats  # (classes,): in other sounds that never let up

    def logits(self, embeddings: NDArray[np.float16]) -> Floats:
        """(n, classes). The embeddings of networks that were added later are left out."""
        x = embeddings[:, : self.weights.shape[2]].astype(np.float32)
        layers = dict(zip(DETECTOR_PARTS, map(Linear, self.weights, self.biases), strict=False))
        presence, overlap = layers["detectors"](x), layers.get("overlap")
        return with_overlap(presence, overlap(x)) if overlap else presence

    def first(self, count: int) -> "StoredDetectors":
        figures = self.found_percent[:count], self.false_events_per_hour[:count]
        return StoredDetectors(self.weights[:, :count], self.biases[:, :count], *figures)


@dataclass(frozen=True)
class System:
    """What one method has learned. An ensemble has several, which share networks."""

    name: str
    # By domain: the network that replays it, and that the next domain's is fine-tuned from.
    primaries: dict[str, str] = field(default_factory=dict)
    stages: list[Stage] = field(default_factory=list)
    embeddings: Embeddings = field(default_factory=Embeddings)

    @property
    def networks(self) -> list[str]:
        return self.stages[-1].networks if self.stages else []


@dataclass(frozen=True)
class Run:
    settings: Settings
    systems: list[System]
    origin: Origin = "scratch"
    classes: list[str] = field(default_factory=list)
    domains: list[Domain] = field(default_factory=list)
    networks: dict[str, ExpertNetwork] = field(default_factory=dict)
    sketches: dict[str, Sketches] = field(default_factory=dict)  # by domain
    gate: Tensor | None = None  # over all the embeddings: what format 1 has in place of detectors
    thresholds: list[float] = field(default_factory=list)
    fingerprints: list[str] = field(default_factory=list)  # as saved, oldest first
    started_from: str | None = None  # the name of its base, or of the run that it went on from
    detectors: StoredDetectors | None = (
        None  # over the first system's embeddings, as are the next two
    )
    examples: Examples | None = None  # mixtures of the domains' clips
    negatives: Examples | None = None  # mixtures of other sounds
    other_sounds: OtherSounds | None = None
    clips: list[KnownClip] = field(default_factory=list)  # a run of format 1 has no record of them
    detected_by: list[str] | None = None  # set only by `with_stages`

    @classmethod
    def empty(cls, settings: Settings) -> "Run":
        return cls(settings, list(map(System, settings.systems)))

    @classmethod
    def of_network(
        cls,
        settings: Settings,
        origin: Origin,
        classes: list[str],
        domains: list[Domain],
        first: ExpertNetwork,
    ) -> "Run":
        """One network that classifies by its own output layer. It has no detectors yet."""
        name = f"E1-{first.network.dimensions.architecture}"
        weights = first.network.output.weight[: len(classes)].detach().cpu()
        stages = [Stage(domains[-1].name, [name], weights, "linear")]
        primaries = {domain.name: name for domain in domains}
        systems = [System(each, primaries, stages) for each in settings.systems]
        thresholds = [0.5] * len(classes)
        return cls(
            settings, systems, origin, classes, domains, {name: first}, thresholds=thresholds
        )

    @property
    def system(self) -> System:
        """The only one, or the first of an ensemble."""
        return self.systems[0]

    @property
    def method(self) -> Method:
        return self.settings.systems[self.system.name]

    @property
    def backbones(self) -> dict[str, Backbone]:
        return {name: each.network for name, each in self.networks.items()}

    @property
    def front_end(self) -> FrontEnd:
        """All of a run's networks take the first one's."""
        return next((network.front_end for network in self.backbones.values()), PANNS)

    @property
    def window_s(self) -> float:
        return self.settings.window_s

    @property
    def window_frames(self) -> int:
        return self.front_end.window_frames(self.window_s)

    @property
    def crop_frames(self) -> int:
        return min(self.settings.sizes.crop_frames, self.window_frames)

    @property
    def is_pretrained(self) -> bool:
        """Whether the first network has heard more than the user's clips."""
        return self.origin in ("base", "checkpoint")

    @property
    def head_kind(self) -> HeadKind:
        return self.system.stages[-1].head if self.system.stages else "prototypes"

    @property
    def detector_networks(self) -> list[str]:
        """Those of the first system, even in a view of another system or of an earlier stage."""
        return self.detected_by or self.system.networks

    def primary(self, domain: str | None = None) -> Backbone:
        """By default that of the newest domain, which has been fine-tuned on all."""
        return self.backbones[self.system.primaries[domain or self.domains[-1].name]]

    def with_settings(self, settings: Settings) -> "Run":
        """Systems that are new to it go on from its first."""
        known = {system.name: system for system in self.systems}
        systems = [known.get(name) or replace(self.system, name=name) for name in settings.systems]
        negatives = self.negatives if settings.window_s == self.window_s else None
        return replace(self, settings=settings, systems=systems, negatives=negatives)

    def with_stages(self, stages: Mapping[str, Stage]) -> "Run":
        """With only these systems, and these classifiers in place of their newest."""
        count = len(next(iter(stages.values())).weights)
        systems = [replace(s, stages=[stages[s.name]]) for s in self.systems if s.name in stages]
        return replace(
            self,
            systems=systems,
            classes=self.classes[:count],
            thresholds=self.thresholds[:count],
            detected_by=self.detector_networks,
            detectors=self.detectors and self.detectors.first(count),
        )

    def history(self, names: Sequence[str] = ()) -> list["Run"]:
        """The run as it named clips after each stage. `names` picks some of its systems."""
        systems = [system for system in self.systems if not names or system.name in names]
        return [
            self.with_stages({system.name: system.stages[number] for system in systems})
            for number in range(len(self.system.stages))
        ]

    def without_classes(self) -> "Run":
        """An imported network as a pretrained expert, ready for other classes than its own."""
        systems = [
            replace(system, stages=[replace(s, weights=s.weights[:0]) for s in system.stages])
            for system in self.systems
        ]
        domains = [msgspec.structs.replace(self.domains[0], labels=[]), *self.domains[1:]]
        return replace(
            self, systems=systems, classes=[], thresholds=[], domains=domains, examples=None
        )

    def _head_parts(self) -> dict[Part, tuple[Tensor, Tensor | None]]:
        """Each part's weights, (its outputs, every network's embedding), and its bias."""
        name, first = next(iter(self.backbones.items()))
        own_weights, own_bias = first.output.weight.detach().cpu(), first.output.bias.detach().cpu()
        stages = [system.stages[-1] for system in self.systems]
        if self.head_kind == "linear":
            stages = [replace(stages[0], bias=own_bias[: len(self.classes)])]
        weights = torch.cat([self.widened(stage.weights, stage.networks) for stage in stages])
        parts: dict[Part, tuple[Tensor, Tensor | None]] = {"classes": (weights, stages[0].bias)}
        if self.detectors:
            for part, weight, bias in zip(
                DETECTOR_PARTS, self.detectors.weights, self.detectors.biases, strict=False
            ):
                wide = self.widened(torch.from_numpy(weight), self.detector_networks)
                parts[part] = wide, torch.from_numpy(bias)
        if self.origin == "base" and self.head_kind != "linear":
            parts["audioset"] = self.widened(own_weights, [name]), own_bias
        if self.gate is not None:
            parts["gate"] = self.gate, None
        return parts

    @property
    def head(self) -> Head:
        parts, is_linear = self._head_parts(), self.head_kind == "linear"
        knows_audioset = is_linear and set(HOUSEHOLD_ALERTS) < set(self.classes)
        return Head(
            self.classes,
            self.thresholds,
            {part: len(weights) for part, (weights, _) in parts.items()},
            {part: bias.tolist() for part, (_, bias) in parts.items() if bias is not None},
            "classes" if is_linear else "audioset" if "audioset" in parts else None,
            is_linear and self.backbones[self.system.networks[0]].dimensions.multi_label,
            self.head_kind == "logistic",
            list(HOUSEHOLD_ALERTS) if knows_audioset and self.origin != "checkpoint" else None,
        )

    def widened(self, matrix: Tensor, networks: Sequence[str]) -> Tensor:
        """A matrix over some networks' embeddings, with zeros for those of the others."""
        sizes = {name: network.embedding_size for name, network in self.backbones.items()}
        parts = dict(zip(networks, matrix.split([sizes[n] for n in networks], 1), strict=True))
        return torch.cat(
            [parts.get(name, torch.zeros(len(matrix), size)) for name, size in sizes.items()], 1
        )

    def stored_embeddings(self) -> list[Tensor]:
        """All that it has: (windows, every network's embedding) each."""
        stored = [
            self.widened(s.embeddings.values, s.networks) for s in self.systems if s.embeddings
        ]
        return stored + [
            self.widened(torch.from_numpy(each.embeddings).float(), self.detector_networks)
            for each in (self.examples, self.negatives)
            if each
        ]

    def head_weights(self) -> list[Tensor]:
        return [weights for weights, _ in self._head_parts().values()]

    def fingerprint(self) -> str:
        """The head is fitted last, on all the networks, so any change shows in it."""
        content = torch.cat(self.head_weights()).numpy().tobytes()
        if self.gate is None:  # thresholds or names alone may have changed
            content += np.array(self.thresholds).tobytes() + msgspec.json.encode(self.classes)
        return hashlib.sha256(content).hexdigest()

    def networks_fingerprint(self) -> str:
        """The same for runs that embed a window alike, whatever their classes."""
        digest = hashlib.sha256(str(self.window_frames).encode())
        for network in self.backbones.values():
            for name, values in network.named_parameters():
                if not name.startswith("output."):
                    digest.update(values.detach().cpu().numpy().tobytes())
        return digest.hexdigest()


class FloatScorer:
    """Runs a run as a model would be run, but in float32."""

    def __init__(self, run: Run) -> None:
        self.head, self.front_end, self.window_s = run.head, run.front_end, run.window_s
        self._networks, self._matrix = list(run.backbones.values()), torch.cat(run.head_weights())

    @torch.no_grad()
    def embed(self, window: Floats) -> list[Floats]:
        x = torch.from_numpy(window)[None].to(device())
        return [network(x)[0].cpu().numpy() for network in self._networks]

    def logits(self, embeddings: Sequence[Floats]) -> Floats:
        return self.head.logits(
            embeddings, lambda z: (torch.from_numpy(z) @ self._matrix.T).numpy()
        )

    def predict(self, embeddings: Sequence[Floats]) -> Prediction:
        return self.head.predict(self.logits(embeddings))

    def score(self, window: Floats) -> Prediction:
        return self.predict(self.embed(window))
