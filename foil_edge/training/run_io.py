"""The run folder."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import fields, replace
from pathlib import Path
from typing import Any

import msgspec
import torch
from torch import Tensor

from foil_edge.errors import FoilError
from foil_edge.storage.files import File
from foil_edge.storage.formats import Format, Versioned
from foil_edge.storage.writing import Writer, writing
from foil_edge.training.data.known_clips import read_known
from foil_edge.training.data.other_sounds import OtherSounds
from foil_edge.training.head.embeddings import Embeddings
from foil_edge.training.head.examples import Examples
from foil_edge.training.models.backbone import Dimensions, frozen
from foil_edge.training.models.registry import build
from foil_edge.training.replay.sketches import Sketches
from foil_edge.training.run import (
    Domain,
    ExpertNetwork,
    HeadKind,
    Origin,
    Run,
    Stage,
    StoredDetectors,
    System,
)
from foil_edge.training.settings import Settings
from foil_edge.training.shared_rows import SharedRows, load_rows, save_rows
from foil_edge.training.tensor_io import add_arrays, as_tensors, read_arrays, to_bytes


class StoredNetwork(msgspec.Struct, frozen=True):
    expert: str
    dimensions: Dimensions = msgspec.field(name="shape")
    file: File
    quantization: File | None = None


class StoredStage(msgspec.Struct, frozen=True):
    domain: str
    networks: list[str]
    head: HeadKind


class StoredSystem(msgspec.Struct, frozen=True):
    primaries: dict[str, str] = msgspec.field(name="leads")
    stages: list[StoredStage]


class RunManifest(Versioned, kw_only=True):
    origin: Origin
    settings: Settings
    classes: list[str]
    thresholds: list[float]
    domains: list[Domain]
    networks: dict[str, StoredNetwork]
    systems: dict[str, StoredSystem]
    memory: File  # embeddings, sketches and prototypes
    started_from: str | None = None
    arrays: dict[str, File] = msgspec.field(default_factory=dict)  # by the names in `_ARRAYS`
    fingerprints: list[str] = msgspec.field(default_factory=list)  # the last is the run's own
    # The embeddings of `examples` and of each `rows/<system>`, which their files then lack.
    shared: dict[str, SharedRows] = msgspec.field(default_factory=dict)
    clips: File | None = None  # which have been learned


_ARRAYS: dict[str, Any] = {
    "detectors": StoredDetectors,
    "examples": Examples,
    "negatives": Examples,
    "other_sounds": OtherSounds,
}


def _from_format_1(run: dict[str, Any]) -> dict[str, Any]:
    """Format 1 did not say where a run came from, or what its head was."""
    domains, first = run["domains"], next(iter(run["networks"].values()))
    first_stage = next(iter(run["systems"].values()))["stages"][0]
    taught = domains[: [domain["name"] for domain in domains].index(first_stage["domain"]) + 1]
    classes = {label for domain in taught for label in domain["labels"] if label >= 0}
    # A network that was trained on a domain named "student" has an output for background too.
    is_student = first["expert"] == "student" and first["shape"]["outputs"] != len(classes) + 1
    origin = "student" if is_student else "scratch" if domains[0]["clips"] else "checkpoint"
    for domain in domains:
        domain["imported"] = False
    for domain in taught:
        domain["imported"] = not domain["clips"]
        if is_student:
            domain["held_out_accuracy"] = None  # it was the teacher's
    for system in run["systems"].values():
        for stage in system["stages"]:
            is_linear = origin != "scratch" and len(stage["networks"]) == 1
            stage["head"] = "linear" if is_linear else "prototypes"
    return run | {"origin": origin}


RUN_FORMAT = Format("run", 3, RunManifest, "foil-edge train", {1: _from_format_1})


@contextmanager
def creating_run(folder: Path) -> Iterator[Writer]:
    """A run cannot be rebuilt without its audio, so only `train` may write over one."""
    with writing(RUN_FORMAT, folder) as writer:
        if RUN_FORMAT.holds(folder):
            raise FoilError(f"{folder} already holds a run. Name a new folder.")
        yield writer


def save_run(run: Run, writer: Writer, action: str | None = None) -> Run:
    """Return the run as it is stored, with its fingerprint noted. `action` names the step."""
    run = replace(run, fingerprints=list(dict.fromkeys([*run.fingerprints, run.fingerprint()])))

    memory = {"labels": run.system.embeddings.labels}
    if run.gate is not None:
        memory["gate"] = run.gate
    for system in run.systems:
        memory[f"rows/{system.name}"] = system.embeddings.values
        for stage in system.stages:
            memory[f"prototypes/{system.name}/{stage.domain}"] = stage.weights
            if stage.bias is not None:
                memory[f"bias/{system.name}/{stage.domain}"] = stage.bias
    for domain, sketches in run.sketches.items():
        memory |= {f"sketch_{k}/{domain}": torch.as_tensor(v) for k, v in vars(sketches).items()}
    arrays = {name: dict(vars(each)) for name in _ARRAYS if (each := getattr(run, name))}
    large = {
        name: memory.pop(name).half().numpy()
        for name in list(memory)
        if name.startswith("rows/") and len(memory[name])
    }
    if run.examples:
        large["examples"] = arrays["examples"].pop("embeddings")
    earlier = RUN_FORMAT.read(writer.folder).shared if RUN_FORMAT.holds(writer.folder) else {}
    shared = {
        name: save_rows(writer, "embeddings", rows, earlier[name].parts if name in earlier else [])
        for name, rows in large.items()
    }
    networks = {
        name: StoredNetwork(
            each.expert,
            each.network.dimensions,
            writer.add(name, "safetensors", to_bytes(each.network.state_dict())),
            add_arrays(writer, f"{name}-int8", each.quantization) if each.quantization else None,
        )
        for name, each in run.networks.items()
    }
    systems = {
        system.name: StoredSystem(
            system.primaries, [StoredStage(s.domain, s.networks, s.head) for s in system.stages]
        )
        for system in run.systems
    }
    manifest = RunManifest(
        version=RUN_FORMAT.version,
        origin=run.origin,
        settings=run.settings,
        classes=run.classes,
        thresholds=run.thresholds,
        domains=run.domains,
        networks=networks,
        systems=systems,
        memory=writer.add("memory", "safetensors", to_bytes(memory)),
        fingerprints=run.fingerprints,
        started_from=run.started_from,
        arrays={name: add_arrays(writer, name, each) for name, each in arrays.items()},
        shared=shared,
        clips=writer.add("clips", "json", msgspec.json.encode(run.clips)) if run.clips else None,
    )
    writer.publish(manifest, action)
    return run


def _decode(folder: Path, file: File) -> dict[str, Tensor]:
    return as_tensors(read_arrays(folder, file))


def load_other_sounds(folder: Path) -> OtherSounds | None:
    file = RUN_FORMAT.read(folder).arrays.get("other_sounds")
    return OtherSounds(**read_arrays(folder, file)) if file else None


def _load_network(folder: Path, stored: StoredNetwork) -> ExpertNetwork:
    with torch.device("meta"):
        network = build(stored.dimensions)
    network.load_state_dict(_decode(folder, stored.file), assign=True)
    quantization = read_arrays(folder, stored.quantization) if stored.quantization else None
    return ExpertNetwork(stored.expert, frozen(network), quantization)


def _load_sketches(memory: dict[str, Tensor], domain: str) -> Sketches:
    labels, lengths, values, frames = (
        memory[f"sketch_{f.name}/{domain}"] for f in fields(Sketches)
    )
    return Sketches(labels, lengths, values, int(frames))


def _load_system(memory: dict[str, Tensor], name: str, stored: StoredSystem) -> System:
    stages = [
        Stage(
            stage.domain,
            stage.networks,
            memory[f"prototypes/{name}/{stage.domain}"],
            stage.head,
            memory.get(f"bias/{name}/{stage.domain}"),
        )
        for stage in stored.stages
    ]
    embeddings = Embeddings(memory[f"rows/{name}"], memory["labels"])
    return System(name, stored.primaries, stages, embeddings)


def load_run(folder: Path) -> Run:
    manifest = RUN_FORMAT.read(folder)
    memory = _decode(folder, manifest.memory)
    sketched = [d.name for d in manifest.domains if f"sketch_values/{d.name}" in memory]
    arrays = {name: read_arrays(folder, file) for name, file in manifest.arrays.items()}
    try:
        for name, stored_rows in manifest.shared.items():
            if name == "examples":
                arrays[name]["embeddings"] = load_rows(folder, stored_rows)
            else:
                memory[name] = torch.from_numpy(load_rows(folder, stored_rows)).float()
        run = Run(
            manifest.settings,
            [_load_system(memory, name, stored) for name, stored in manifest.systems.items()],
            manifest.origin,
            manifest.classes,
            manifest.domains,
            {name: _load_network(folder, stored) for name, stored in manifest.networks.items()},
            {name: _load_sketches(memory, name) for name in sketched},
            memory.get("gate"),
            manifest.thresholds,
            manifest.fingerprints,
            manifest.started_from,
            clips=read_known(folder, manifest.clips),
            **{name: _ARRAYS[name](**each) for name, each in arrays.items()},
        )
        if manifest.version == 1:  # its gate was over the first system's networks alone
            run = replace(run, gate=run.widened(memory["gate"], run.system.networks))
            return replace(run, fingerprints=[run.fingerprint()])
        return run
    except (LookupError, RuntimeError, TypeError, ValueError) as error:
        raise FoilError(
            f"{folder} is damaged: its manifest and its files disagree: {error}"
        ) from None
