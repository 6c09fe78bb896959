"""A run in memory: the frozen experts, what is remembered of each domain, and the classifier."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass, field

import msgspec
import torch
from torch import Tensor

from foil_edge.audio.frontend import Floats
from foil_edge.runtime.head import Head, Verdict
from foil_edge.training.data.mel_cache import BACKGROUND_LABEL
from foil_edge.training.device import device
from foil_edge.training.models.backbone import Network
from foil_edge.training.replay.inversion import Sketches
from foil_edge.training.settings import Settings


class Domain(msgspec.Struct, frozen=True):
    name: str
    labels: list[int]  # the classes that it taught, by index; -1 is background
    clips: int
    held_out_accuracy: dict[str, float] | None = None  # micro and macro, in percent


@dataclass(frozen=True)
class Member:
    """A frozen network, and the expert that it belongs to."""

    expert: str
    network: Network


@dataclass(frozen=True)
class Stage:
    """A system's classifier as it stood after one domain."""

    domain: str
    networks: list[str]
    prototypes: Tensor  # (classes so far, those networks' embeddings)


@dataclass
class System:
    leads: dict[str, str] = field(default_factory=dict)  # domain -> the network that replays it
    stages: list[Stage] = field(default_factory=list)
    rows: Tensor = field(default_factory=lambda: torch.empty(0, 0))  # (rows, embeddings)

    @property
    def networks(self) -> list[str]:
        return self.stages[-1].networks if self.stages else []


@dataclass
class Run:
    settings: Settings
    classes: list[str] = field(default_factory=list)
    domains: list[Domain] = field(default_factory=list)
    members: dict[str, Member] = field(default_factory=dict)
    systems: dict[str, System] = field(default_factory=dict)
    labels: Tensor = field(default_factory=lambda: torch.empty(0, dtype=torch.int64))  # of the rows
    sketches: dict[str, Sketches] = field(default_factory=dict)  # by domain
    gate: Tensor = field(default_factory=lambda: torch.empty(0, 0))  # over the first system
    thresholds: list[float] = field(default_factory=list)

    @property
    def window_s(self) -> float:
        return self.settings.window_s

    @property
    def first_system(self) -> System:
        return next(iter(self.systems.values()))

    def lead(self, system: str, domain: str) -> Network:
        """The network that replays a domain, and that the next domain's is fine-tuned from."""
        return self.members[self.systems[system].leads[domain]].network

    @property
    def newest_lead(self) -> Network:
        """The network that has been fine-tuned on every domain."""
        return self.lead(next(iter(self.systems)), self.domains[-1].name)

    @property
    def lone_network(self) -> Network | None:
        """The network of an imported or distilled run, whose own output layer is the classifier."""
        has_rows = (self.labels != BACKGROUND_LABEL).any()
        return None if has_rows or not self.members else next(iter(self.members.values())).network

    @property
    def head(self) -> Head:
        if network := self.lone_network:
            bias = network.output.bias[: len(self.classes)].tolist()
            return Head(self.classes, self.thresholds, 1, network.shape.multi_label, bias)
        return Head(self.classes, self.thresholds, len(self.systems))

    def widened(self, matrix: Tensor, networks: Sequence[str]) -> Tensor:
        """A matrix over some networks' embeddings, with zeros for those of the others."""
        sizes = {name: member.network.shape.embedding_size for name, member in self.members.items()}
        parts = dict(
            zip(networks, matrix.split([sizes[name] for name in networks], 1), strict=True)
        )
        return torch.cat(
            [parts.get(name, torch.zeros(len(matrix), size)) for name, size in sizes.items()], 1
        )

    def classifier(self) -> Tensor:
        """The one matrix that `Head` describes: (outputs, every network's embedding)."""
        systems = list(self.systems.values())[: self.head.members]
        parts = [self.widened(system.stages[-1].prototypes, system.networks) for system in systems]
        return torch.cat([*parts, self.widened(self.gate, self.first_system.networks)])

    def fingerprint(self) -> str:
        """The classifier is fitted last, on all the networks, so any change shows in it."""
        return hashlib.sha256(self.classifier().numpy().tobytes()).hexdigest()


def on_device(run: Run) -> Run:
    """For a run that came from another process, and so from another device."""
    for member in run.members.values():
        member.network.to(device())
    return run


def lone_run(settings: Settings, classes: list[str], domains: list[Domain], member: Member) -> Run:
    """A run of one network that classifies by its own output layer. It still needs its gate."""
    name, weight = "E1-cnn14", member.network.output.weight[: len(classes)].detach().cpu()
    stages = [Stage(domains[-1].name, [name], weight)]
    systems = {
        each: System({d.name: name for d in domains}, list(stages)) for each in settings.systems
    }
    return Run(settings, classes, domains, {name: member}, systems, thresholds=[0.5] * len(classes))


class FloatScorer:
    """Runs a run as a model would be run, but in float32."""

    def __init__(self, run: Run) -> None:
        self.head, self.window_s = run.head, run.window_s
        self._networks = [member.network for member in run.members.values()]
        self._matrix = run.classifier()

    @torch.no_grad()
    def embed(self, window: Floats) -> list[Floats]:
        x = torch.from_numpy(window)[None].to(device())
        return [network(x)[0].cpu().numpy() for network in self._networks]

    def judge(self, embeddings: list[Floats]) -> Verdict:
        return self.head.judge(embeddings, lambda z: (torch.from_numpy(z) @ self._matrix.T).numpy())

    def score(self, window: Floats) -> Verdict:
        return self.judge(self.embed(window))
