"""A run in memory: the frozen experts, what is kept of each domain, and the classifier."""

import hashlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Literal

import msgspec
import torch
from torch import Tensor

from foil_edge.audio.frontend import PANNS, Floats, FrontEnd
from foil_edge.runtime.head import Head, Prediction
from foil_edge.training.device import device
from foil_edge.training.head.embeddings import Embeddings
from foil_edge.training.models.backbone import Backbone
from foil_edge.training.replay.sketches import Sketches
from foil_edge.training.settings import Method, Settings

Origin = Literal["scratch", "checkpoint", "student"]  # where the first network came from
# Cosine prototypes over all the embeddings, or the first network's own output layer.
HeadKind = Literal["prototypes", "linear"]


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


@dataclass(frozen=True)
class Stage:
    """The classifier as it stood after one domain."""

    domain: str
    networks: list[str]
    weights: Tensor  # (classes so far, those networks' embeddings)
    head: HeadKind = "prototypes"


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
    gate: Tensor = field(default_factory=lambda: torch.empty(0, 0))  # over all the embeddings
    thresholds: list[float] = field(default_factory=list)
    fingerprints: list[str] = field(default_factory=list)  # as saved, oldest first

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
        """One network that classifies by its own output layer. It has no gate yet."""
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
    def head_kind(self) -> HeadKind:
        return self.system.stages[-1].head if self.system.stages else "prototypes"

    def primary(self, domain: str | None = None) -> Backbone:
        """By default that of the newest domain, which has been fine-tuned on all."""
        return self.backbones[self.system.primaries[domain or self.domains[-1].name]]

    def with_settings(self, settings: Settings) -> "Run":
        """Systems that are new to it go on from its first."""
        known = {system.name: system for system in self.systems}
        systems = [known.get(name) or replace(self.system, name=name) for name in settings.systems]
        return replace(self, settings=settings, systems=systems)

    def with_stages(self, stages: Mapping[str, Stage]) -> "Run":
        """With only these systems, and these classifiers in place of their newest."""
        count = len(next(iter(stages.values())).weights)
        systems = [replace(s, stages=[stages[s.name]]) for s in self.systems if s.name in stages]
        return replace(
            self, systems=systems, classes=self.classes[:count], thresholds=self.thresholds[:count]
        )

    def history(self, names: Sequence[str] = ()) -> list["Run"]:
        """The run as it classified after each stage, with today's gate. `names` picks systems."""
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
        return replace(self, systems=systems, classes=[], thresholds=[], domains=domains)

    @property
    def head(self) -> Head:
        if self.head_kind == "prototypes":
            return Head(self.classes, self.thresholds, len(self.systems))
        first = self.backbones[self.system.networks[0]]
        bias = first.output.bias[: len(self.classes)].tolist()
        return Head(self.classes, self.thresholds, 1, first.dimensions.multi_label, bias)

    def widened(self, matrix: Tensor, networks: Sequence[str]) -> Tensor:
        """A matrix over some networks' embeddings, with zeros for those of the others."""
        sizes = {name: network.embedding_size for name, network in self.backbones.items()}
        parts = dict(zip(networks, matrix.split([sizes[n] for n in networks], 1), strict=True))
        return torch.cat(
            [parts.get(name, torch.zeros(len(matrix), size)) for name, size in sizes.items()], 1
        )

    def stored_embeddings(self) -> list[Tensor]:
        """Each system's: (windows, every network's embedding)."""
        return [self.widened(s.embeddings.values, s.networks) for s in self.systems if s.embeddings]

    def head_weights(self) -> list[Tensor]:
        """A matrix for each of the head's parts: (its outputs, every network's embedding)."""
        stages = [system.stages[-1] for system in self.systems[: self.head.ensemble_size]]
        classes = torch.cat([self.widened(stage.weights, stage.networks) for stage in stages])
        weights = {"classes": classes, "gate": self.gate}
        return [weights[part] for part in self.head.parts]

    def fingerprint(self) -> str:
        """The head is fitted last, on all the networks, so any change shows in it."""
        return hashlib.sha256(torch.cat(self.head_weights()).numpy().tobytes()).hexdigest()


class FloatScorer:
    """Runs a run as a model would be run, but in float32."""

    def __init__(self, run: Run) -> None:
        self.head, self.front_end, self.window_s = run.head, run.front_end, run.window_s
        self._networks, self._matrix = list(run.backbones.values()), torch.cat(run.head_weights())

    @torch.no_grad()
    def embed(self, window: Floats) -> list[Floats]:
        x = torch.from_numpy(window)[None].to(device())
        return [network(x)[0].cpu().numpy() for network in self._networks]

    def logits(self, concatenated: Floats) -> Floats:
        return (torch.from_numpy(concatenated) @ self._matrix.T).numpy()

    def predict(self, embeddings: Sequence[Floats]) -> Prediction:
        return self.head.predict(embeddings, self.logits)

    def score(self, window: Floats) -> Prediction:
        return self.predict(self.embed(window))
