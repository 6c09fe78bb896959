"""The run folder."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import fields
from pathlib import Path

import msgspec
import safetensors
import torch
from torch import Tensor

from foil_edge.errors import FoilError
from foil_edge.storage.files import File, checked
from foil_edge.storage.formats import Format, Versioned
from foil_edge.storage.writing import Writer, writing
from foil_edge.training.models.backbone import Network, Shape, frozen
from foil_edge.training.replay.inversion import Sketches
from foil_edge.training.run import Domain, Member, Run, Stage, System
from foil_edge.training.settings import Settings
from foil_edge.training.tensor_io import from_bytes, to_bytes


class NetworkEntry(msgspec.Struct, frozen=True):
    expert: str
    shape: Shape
    file: File


class StageEntry(msgspec.Struct, frozen=True):
    domain: str
    networks: list[str]


class SystemEntry(msgspec.Struct, frozen=True):
    leads: dict[str, str]
    stages: list[StageEntry]


class RunManifest(Versioned, kw_only=True):
    settings: Settings
    classes: list[str]
    thresholds: list[float]
    domains: list[Domain]
    networks: dict[str, NetworkEntry]
    systems: dict[str, SystemEntry]
    memory: File  # rows, sketches, prototypes and the gate


RUN_FORMAT = Format("run", 1, RunManifest, "foil-edge train")


@contextmanager
def creating_run(folder: Path) -> Iterator[Writer]:
    """A run cannot be rebuilt without its audio, so only `train` may write over one."""
    with writing(RUN_FORMAT, folder) as writer:
        if RUN_FORMAT.holds(folder):
            raise FoilError(f"{folder} already holds a run. Name a new folder.")
        yield writer


def _decode(folder: Path, file: File) -> dict[str, Tensor]:
    try:
        return from_bytes(checked(folder, file).read_bytes())
    except safetensors.SafetensorError as error:
        raise FoilError(f"{folder} is damaged: {file.name}: {error}") from None


def save_run(run: Run, writer: Writer) -> None:
    memory = {"labels": run.labels, "gate": run.gate}
    for name, system in run.systems.items():
        memory[f"rows/{name}"] = system.rows
        memory |= {f"prototypes/{name}/{stage.domain}": stage.prototypes for stage in system.stages}
    for domain, sketches in run.sketches.items():
        memory |= {
            f"sketch_{part}/{domain}": torch.as_tensor(value)
            for part, value in vars(sketches).items()
        }
    networks = {
        name: NetworkEntry(
            member.expert,
            member.network.shape,
            writer.add(name, "safetensors", to_bytes(member.network.state_dict())),
        )
        for name, member in run.members.items()
    }
    systems = {
        name: SystemEntry(
            system.leads, [StageEntry(stage.domain, stage.networks) for stage in system.stages]
        )
        for name, system in run.systems.items()
    }
    writer.publish(
        RunManifest(
            version=RUN_FORMAT.version,
            settings=run.settings,
            classes=run.classes,
            thresholds=run.thresholds,
            domains=run.domains,
            networks=networks,
            systems=systems,
            memory=writer.add("memory", "safetensors", to_bytes(memory)),
        )
    )


def _load_member(folder: Path, entry: NetworkEntry) -> Member:
    with torch.device("meta"):
        network = Network(entry.shape)
    network.load_state_dict(_decode(folder, entry.file), assign=True)
    return Member(entry.expert, frozen(network))


def _load_sketches(memory: dict[str, Tensor], domain: str) -> Sketches:
    labels, lengths, values, frames = (
        memory[f"sketch_{part.name}/{domain}"] for part in fields(Sketches)
    )
    return Sketches(labels, lengths, values, int(frames))


def _load_system(memory: dict[str, Tensor], name: str, entry: SystemEntry) -> System:
    stages = [
        Stage(stage.domain, stage.networks, memory[f"prototypes/{name}/{stage.domain}"])
        for stage in entry.stages
    ]
    return System(entry.leads, stages, memory[f"rows/{name}"])


def load_run(folder: Path) -> Run:
    manifest = RUN_FORMAT.read(folder)
    memory = _decode(folder, manifest.memory)
    sketched = [d.name for d in manifest.domains if f"sketch_values/{d.name}" in memory]
    try:
        return Run(
            manifest.settings,
            manifest.classes,
            manifest.domains,
            {name: _load_member(folder, entry) for name, entry in manifest.networks.items()},
            {name: _load_system(memory, name, entry) for name, entry in manifest.systems.items()},
            memory["labels"],
            {name: _load_sketches(memory, name) for name in sketched},
            memory["gate"],
            manifest.thresholds,
        )
    except (KeyError, RuntimeError) as error:
        raise FoilError(
            f"{folder} is damaged: its manifest and its files disagree: {error}"
        ) from None
