"""`classes rename` and `classes remove`, for a run."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import msgspec
import numpy as np
import torch
from torch import Tensor

from foil_edge.errors import FoilError
from foil_edge.storage.writing import writing
from foil_edge.training.correcting import with_classifier, with_detectors_of
from foil_edge.training.data.known_clips import class_edits, renamed
from foil_edge.training.experts import with_outputs
from foil_edge.training.head.examples import NOTHING
from foil_edge.training.models.backbone import frozen
from foil_edge.training.run import ExpertNetwork, Run, StoredDetectors, System
from foil_edge.training.run_io import RUN_FORMAT, load_run, save_run

_REMOVED = -2


class _Relabelling:
    """Classes keep their order, so that an earlier stage still has the first of them."""

    def __init__(self, names: Sequence[str | None]) -> None:
        """`names` has the new name of each class, or None."""
        self.classes = [name for name in dict.fromkeys(names) if name is not None]
        self.labels = np.array(
            [*(self.classes.index(n) if n else _REMOVED for n in names), NOTHING]
        )
        self.first = [names.index(name) for name in self.classes]

    def of(self, labels: Tensor) -> Tensor:
        return torch.from_numpy(self.labels)[labels]

    def rows(self, values: Tensor) -> Tensor:
        """`values` has a row for each of the first so many classes. Merged ones take their mean."""
        labels = torch.from_numpy(self.labels[: len(values)]).to(values.device)
        count = sum(first < len(values) for first in self.first)
        return torch.cat([values[:0], *(values[labels == n].mean(0, True) for n in range(count))])

    def system(self, system: System) -> System:
        stages = [
            replace(
                s,
                weights=self.rows(s.weights),
                bias=s.bias if s.bias is None else self.rows(s.bias),
            )
            for s in system.stages
        ]
        stored = replace(system.embeddings, labels=self.of(system.embeddings.labels))
        return replace(system, stages=stages, embeddings=stored[stored.labels != _REMOVED])

    def network(self, run: Run, name: str) -> ExpertNetwork:
        """Replay asks its output layer for classes by their index."""
        expert, stages = run.networks[name], (s for each in run.systems for s in each.stages)
        stage, output = next(s for s in stages if name in s.networks), expert.network.output
        count = min(len(stage.weights), output.out_features - (stage.head != "linear"))
        if self.labels[:count].tolist() == list(range(count)):
            return expert
        state = {
            k: torch.cat([self.rows(v[:count]), v[count:]]) for k, v in output.state_dict().items()
        }
        network = with_outputs(expert.network, len(state["bias"]))
        network.output.load_state_dict(state)
        return replace(expert, network=frozen(network))


def edited(run: Run, edits: dict[str, str | None]) -> Run:
    """Only a class that has had another merged into it gets a new detector."""
    change = _Relabelling([edits.get(name, name) for name in run.classes])
    labels, first = change.labels, change.first
    merged = np.flatnonzero(np.bincount(labels[labels >= 0]) > 1).tolist()
    if run.head.multi_label or (merged and run.head_kind == "linear"):
        raise FoilError("This run has a network's own classes. Export it, and edit the model's.")
    sketches = {name: replace(s, labels=change.of(s.labels)) for name, s in run.sketches.items()}
    if examples := run.examples:
        examples = examples.relabelled(labels)
        examples = examples.subset((examples.labels != _REMOVED).all(axis=1))
    if old := run.detectors:
        figures = old.found_percent[first], old.false_events_per_hour[first]
        old = StoredDetectors(old.weights[:, first], old.biases[:, first], *figures)
    run = replace(
        run,
        classes=change.classes,
        thresholds=[run.thresholds[label] for label in first],
        domains=[
            msgspec.structs.replace(d, labels=sorted(set(labels[d.labels].tolist()) - {_REMOVED}))
            for d in run.domains
        ],
        systems=list(map(change.system, run.systems)),
        networks={name: change.network(run, name) for name in run.networks},
        sketches={n: s[kept] for n, s in sketches.items() if (kept := s.labels != _REMOVED).any()},
        clips=renamed(run.clips, edits),
        examples=examples,
        detectors=old,
    )
    if merged:
        run = with_classifier(run)
    return with_detectors_of(run, merged) if merged and run.examples else run


def edit_run(folder: Path, old: Sequence[str], new: str | None, action: str) -> None:
    """Rename or merge the classes `old` as `new`, or remove them."""
    RUN_FORMAT.read(folder)
    with writing(RUN_FORMAT, folder) as writer:
        run = load_run(folder)
        save_run(edited(run, class_edits(run.classes, old, new)), writer, action)
