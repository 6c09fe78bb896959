"""One seed of the study: train every system, sharing networks, and measure it after each domain."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass

import msgspec
import torch
from msgspec.structs import replace
from torch import Tensor

from foil_edge.console import say
from foil_edge.runtime.evaluation import Accuracy
from foil_edge.study.scoring import Examination
from foil_edge.study.yardsticks import least_entropy, with_own_norms
from foil_edge.training.data.mel_cache import Bank
from foil_edge.training.deciding import Lesson, generate_features
from foil_edge.training.incremental import learn_domain
from foil_edge.training.models.backbone import Network
from foil_edge.training.head.embeddings import rows_of
from foil_edge.training.run import Run
from foil_edge.training.settings import (
    DEFAULT_RECIPE,
    ENSEMBLE,
    SYSTEMS,
    Choices,
    Settings,
    resolve,
)

PUBLISHED = (*ENSEMBLE, "none", "r", "rf")  # M is FoIL-NoReplay, and RM is FoIL
SEQUENTIAL, BASELINE, JOINT, JOINT_STRONG = "sequential", "baseline", "joint", "joint-strong"
EVERYTHING = (DEFAULT_RECIPE, *PUBLISHED, "ensemble", SEQUENTIAL, BASELINE, JOINT, JOINT_STRONG)

Stages = list[dict[str, Accuracy]]  # after each domain, the accuracy on every domain


class Trial(msgspec.Struct):
    seed: int
    accuracy: dict[str, Stages] = {}
    similarity: dict[str, list[float]] = {}  # by generator: cosines of generated to true features


@dataclass(frozen=True)
class Material:
    domains: list[str]
    banks: list[Bank]
    classes: list[list[str]]  # those known after each domain
    everything: Bank
    examination: Examination


def _learn(settings: Settings, material: Material) -> Iterator[Run]:
    run = Run(settings)
    for name, bank, classes in zip(material.domains, material.banks, material.classes, strict=True):
        say(f"Seed {settings.seed}, {settings.recipe}: learning {name}.")
        yield (run := learn_domain(run, Lesson(name, bank), classes))


def _similarities(before: Run, after: Run, material: Material) -> dict[str, list[float]]:
    """The newest expert's embeddings of the older domains' test clips, generated against true."""
    exam, older = material.examination, before.systems["foil"].networks
    added = after.systems["foil"].networks[len(older) :]
    clips = [exam.clips[index] for index in exam.clip_of_window.tolist()]
    labels = torch.tensor([exam.classes.index(clip.label) for clip in clips])
    is_old = torch.tensor([clip.domain in material.domains[:-1] for clip in clips])
    if not added or not is_old.any():
        return {}
    title = f"{material.domains[-1]}: rows"
    new = rows_of(after, material.banks[-1:], after.settings.sizes.rows, title)
    old = exam.rows(after, older)[is_old], labels[is_old]
    true = exam.rows(after, added)[is_old]

    def cosines(kind: str) -> list[float]:
        generated = generate_features(after, kind, older, added, [new], *old)
        return [round(x, 3) for x in ((generated * true).sum(1) / len(added)).tolist()]

    return {"MLP": cosines("mlp"), "Feat-Mean": cosines("mean")}


def _baseline(first: Network, settings: Settings, material: Material) -> list[Tensor]:
    """After each domain, the probabilities from the least uncertain set of batch norms."""
    networks = [first]
    for at, name in enumerate(material.domains[1:], 1):
        bank, classes = material.banks[at], len(material.classes[at])
        networks.append(with_own_norms(first, bank, classes, settings, f"{name}-norms"))
    outputs = [material.examination.by_output_layer(network) for network in networks]
    return [least_entropy(outputs[: at + 1]) for at in range(len(outputs))]


def _published(
    settings: Settings, material: Material, wanted: Collection[str], trial: Trial
) -> None:
    needs = {"ensemble": ENSEMBLE, SEQUENTIAL: ("foil-noreplay",), BASELINE: ("foil",)}
    names = [name for name in PUBLISHED if any(name in needs.get(each, (each,)) for each in wanted)]
    if not names:
        return
    systems = {name: SYSTEMS[name] for name in names}
    runs = list(_learn(replace(settings, systems=systems), material))
    exam, run = material.examination, runs[-1]
    chances: dict[str, list[Tensor]] = {
        name: [exam.by_stage(run, stage) for stage in system.stages]
        for name, system in run.systems.items()
    }
    if "ensemble" in wanted:
        chances["ensemble"] = [
            torch.stack(each).mean(0) for each in zip(*(chances[n] for n in ENSEMBLE), strict=True)
        ]
    if SEQUENTIAL in wanted:
        leads = run.systems["foil-noreplay"].leads.values()
        chances[SEQUENTIAL] = [exam.by_output_layer(run.members[name].network) for name in leads]
    if BASELINE in wanted:
        chances[BASELINE] = _baseline(next(iter(run.members.values())).network, settings, material)
    presence = exam.presence(run)
    trial.accuracy |= {
        name: [exam.accuracy(p, presence) for p in stages]
        for name, stages in chances.items()
        if name in wanted
    }
    if "foil" in wanted and "rf" in wanted and len(runs) > 1:
        trial.similarity = _similarities(runs[-2], run, material)


def _stages_of(run: Run, exam: Examination) -> Stages:
    presence = exam.presence(run)
    return [exam.accuracy(exam.by_stage(run, stage), presence) for stage in run.first_system.stages]


def run_trial(choices: Choices, material: Material, wanted: Collection[str]) -> Trial:
    ours, theirs = (resolve(replace(choices, recipe=name)) for name in (DEFAULT_RECIPE, "foil"))
    trial, exam = Trial(ours.seed), material.examination
    if DEFAULT_RECIPE in wanted:
        *_, run = _learn(ours, material)
        trial.accuracy[DEFAULT_RECIPE] = _stages_of(run, exam)
    for name, settings in ((JOINT_STRONG, ours), (JOINT, theirs)):
        if name in wanted:
            say(f"Seed {settings.seed}, {name}: learning all domains at once.")
            # Given twice the steps, so that it is never the less trained.
            sizes = replace(settings.sizes, least_steps=settings.sizes.least_steps * 2)
            run = learn_domain(
                Run(replace(settings, sizes=sizes)),
                Lesson("all", material.everything),
                material.classes[-1],
            )
            trial.accuracy[name] = _stages_of(run, exam)
    _published(theirs, material, wanted, trial)
    return trial
