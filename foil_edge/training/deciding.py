"""Once a domain's networks are frozen: its rows, the old rows' new parts and the classifier."""

from dataclasses import dataclass, field, replace
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional as F

from foil_edge.runtime.evaluation import Accuracy, accuracy
from foil_edge.training.data.mel_cache import BACKGROUND_LABEL, Bank
from foil_edge.training.head.prototypes import fit_prototypes
from foil_edge.training.head.feature_generation import by_class_mean, by_mlp
from foil_edge.training.head.gate import refit_gate
from foil_edge.training.device import seeded
from foil_edge.training.replay.schedule import FULL_DOMAINS, take_sketches
from foil_edge.training.head.embeddings import Rows, embed, rows_of, stacked
from foil_edge.training.run import Domain, Run, Stage


@dataclass
class Lesson:
    """A new domain on its way into a run."""

    name: str
    bank: Bank
    held_out: list[int] = field(default_factory=list)  # clips that only the final classifier sees
    replay: dict[str, list[Bank]] = field(default_factory=dict)  # by kind
    networks: dict[str, list[str]] = field(default_factory=dict)  # the new ones, by system

    @property
    def taught(self) -> list[int]:
        return sorted(set(range(len(self.bank))) - set(self.held_out))


def generate_features(
    run: Run,
    kind: str,
    older: list[str],
    added: list[str],
    pairs: list[Rows],
    rows: Tensor,
    labels: Tensor,
) -> Tensor:
    """What the `added` networks would give for `rows`. `pairs` have both parts, new rows first."""
    sizes = [run.members[network].network.shape.embedding_size for network in added]
    if kind == "none":
        return torch.zeros(len(rows), sum(sizes))
    if kind == "mean":
        generated = by_class_mean(pairs[0].of(added), pairs[0].labels, labels)
    else:
        known, wanted = (torch.cat([each.of(names) for each in pairs]) for names in (older, added))
        generated = by_mlp(known, wanted, rows, run.settings.sizes)
    return torch.cat([F.normalize(part) for part in generated.split(sizes, 1)], 1)


def _classifier(
    run: Run, name: str, networks: list[str], old: Tensor, others: list[Rows]
) -> Tensor:
    """Prototypes from the stored rows, as completed in `old`, and from `others`."""
    stages, method = run.systems[name].stages, run.settings.systems[name]
    kept = len(old) if method.features != "none" else 0
    rows = stacked(old[:kept], *(each.of(networks) for each in others))
    labels = torch.cat([run.labels[:kept], *(each.labels for each in others)])
    earlier = stages[-1].prototypes if stages else torch.empty(0, 0)
    is_sound, epochs = labels != BACKGROUND_LABEL, run.settings.sizes.classifier_epochs
    cautious = method.replay == "sketch"
    return fit_prototypes(
        rows[is_sound], labels[is_sound], len(run.classes), epochs, cautious, earlier
    )


def _held_out_accuracy(run: Run, bank: Bank, classifiers: list[Stage]) -> Accuracy:
    """On one plain window of each clip."""
    rng, frames = seeded(run.settings.seed, "held out"), run.settings.window_frames
    examples = ((bank.window(i, frames, rng), entry.label) for i, entry in enumerate(bank.entries))
    rows = embed(run.members, examples, len(bank), "held-out clips")
    chances = torch.stack(
        [(rows.of(each.networks) @ each.prototypes.T).softmax(1) for each in classifiers]
    )
    return accuracy(rows.labels.tolist(), chances.mean(0).argmax(1).tolist())


def _supply_rows(run: Run, banks: list[Bank]) -> None:
    """An imported or distilled network came with no rows, so replay gives it some."""
    rows = rows_of(run, banks, run.settings.sizes.rows, "rows for the first expert")
    run.labels = torch.cat([run.labels, rows.labels])
    for system in run.systems.values():
        system.rows = stacked(system.rows, rows.of(system.networks))


class _Seen(NamedTuple):
    """The rows of a lesson. Each list has one entry or none."""

    taught: list[Rows]
    held_out: list[Rows]
    replayed: list[Rows]


def _see(run: Run, lesson: Lesson) -> _Seen:
    bank, count = lesson.bank, run.settings.sizes.rows
    seen = _Seen(
        [rows_of(run, [bank.subset(lesson.taught)], count, f"{lesson.name}: rows")], [], []
    )
    if lesson.held_out:
        share = round(count * len(lesson.held_out) / len(lesson.taught))
        title = f"{lesson.name}: held-out rows"
        seen.held_out.append(rows_of(run, [bank.subset(lesson.held_out)], share, title))
    if banks := lesson.replay.get("sketch"):
        share = count * min(len(banks), FULL_DOMAINS) * 2 // 3
        seen.replayed.append(rows_of(run, banks, share, "rows of replay"))
    return seen


def _add_stage(run: Run, name: str, lesson: Lesson, seen: _Seen) -> Stage | None:
    """Extend one system. If clips were held out, return its stage as it is without them."""
    seeded(run.settings.seed, lesson.name, "classifier")
    system, method = run.systems[name], run.settings.systems[name]
    added = lesson.networks.get(name, [])
    networks, old = system.networks + added, system.rows
    # Replay shows how the new networks really answer to old domains, mistakes included.
    taught = seen.taught + seen.replayed if method.replay == "sketch" else seen.taught
    if len(old) and added:
        generated = generate_features(
            run, method.features, system.networks, added, taught, old, run.labels
        )
        old = torch.cat([old, generated], 1)

    def stage(rows: list[Rows]) -> Stage:
        return Stage(lesson.name, networks, _classifier(run, name, networks, old, rows))

    without_held_out = stage(taught) if seen.held_out else None
    if added:
        system.stages.append(stage(taught + seen.held_out))
        system.leads[lesson.name] = added[0]
    else:
        system.stages.append(replace(system.stages[-1], domain=lesson.name))
        system.leads[lesson.name] = system.leads[run.domains[-1].name]
    new = (rows.of(networks) for rows in seen.taught + seen.held_out)
    system.rows = stacked(old, *new).half().float()
    return without_held_out


def decide(run: Run, lesson: Lesson, lacks_rows: bool) -> Run:
    """Complete `run`, which has the lesson's networks and nothing else of it yet."""
    settings, bank = run.settings, lesson.bank
    if lacks_rows and (banks := next(iter(lesson.replay.values()), [])):
        _supply_rows(run, banks)
    seen = _see(run, lesson)
    checks = [stage for name in run.systems if (stage := _add_stage(run, name, lesson, seen))]
    score = _held_out_accuracy(run, bank.subset(lesson.held_out), checks) if checks else None
    run.labels = torch.cat([run.labels, *(rows.labels for rows in seen.taught + seen.held_out)])
    domain = Domain(lesson.name, sorted(set(bank.labels.tolist())), len(bank), score)
    run.domains = [*run.domains, domain]
    refit_gate(run)
    for name, method in settings.systems.items():
        if method.replay == "sketch":
            lead = run.lead(name, lesson.name)
            rng = seeded(settings.seed, lesson.name)
            run.sketches[lesson.name] = take_sketches(lead, bank, settings, rng)
    return run
