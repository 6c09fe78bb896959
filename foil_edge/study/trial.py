"""One seed of the study: train every system, sharing networks, and measure it after each domain."""

from collections.abc import Collection
from dataclasses import dataclass

import msgspec
import torch
from msgspec.structs import replace
from torch import Tensor

from foil_edge.console import say
from foil_edge.runtime.evaluation import Accuracy
from foil_edge.runtime.head import concatenate
from foil_edge.study.baselines import least_entropy, with_own_norms
from foil_edge.study.scoring import ScoringSet
from foil_edge.training.data.mel_cache import MelCache
from foil_edge.training.head.embeddings import Embeddings
from foil_edge.training.head.feature_generation import completed
from foil_edge.training.incremental import NewDomain, add_domain, embeddings_of
from foil_edge.training.run import Run, System
from foil_edge.training.settings import (
    DEFAULT_RECIPE,
    ENSEMBLE,
    FROZEN_RECIPE,
    SYSTEMS,
    Choices,
    Settings,
    resolve,
)
from foil_edge_export.frozen_base import int8_embedder

PUBLISHED = (*ENSEMBLE, "none", "r", "rf")  # M is FoIL-NoReplay, and RM is FoIL
SEQUENTIAL, BASELINE, JOINT, JOINT_STRONG = "sequential", "baseline", "joint", "joint-strong"
FOIL_STRONG, JOINT_FROZEN = "foil-strong", "joint-frozen"
# These share no network with any other. Each has a recipe, and perhaps another augmentation.
APART = {
    DEFAULT_RECIPE: {"recipe": DEFAULT_RECIPE},
    FOIL_STRONG: {"recipe": "foil", "augmentation": "strong"},
    JOINT: {"recipe": "foil"},
    JOINT_STRONG: {"recipe": DEFAULT_RECIPE},
    FROZEN_RECIPE: {"recipe": FROZEN_RECIPE},
    JOINT_FROZEN: {"recipe": FROZEN_RECIPE},
}
AT_ONCE = (JOINT, JOINT_STRONG, JOINT_FROZEN)
EVERYTHING = (*PUBLISHED, "ensemble", SEQUENTIAL, BASELINE, *APART)
FROM_SCRATCH = tuple(name for name in EVERYTHING if name not in (FROZEN_RECIPE, JOINT_FROZEN))

Stages = list[dict[str, Accuracy]]  # after each domain, the accuracy on every domain


class Trial(msgspec.Struct):
    seed: int
    accuracy: dict[str, Stages] = {}
    similarity: dict[str, list[float]] = {}  # by generator: cosines of generated to true features


@dataclass(frozen=True)
class StudyData:
    domains: list[NewDomain]
    everything: MelCache
    tests: ScoringSet
    start: Run | None  # a pretrained first expert

    def settings(self, choices: Choices) -> Settings:
        return resolve(choices, self.start.settings if self.start else None)

    def first_run(self, settings: Settings) -> Run:
        return self.start.with_settings(settings) if self.start else Run.empty(settings)


def _learn(run: Run, domains: list[NewDomain]) -> Run:
    for domain in domains:
        say(f"Seed {run.settings.seed}, {run.settings.recipe}: learning {domain.name}.")
        run = add_domain(run, domain, int8_embedder)
    return run


def _similarities(run: Run, foil: System, data: StudyData) -> dict[str, list[float]]:
    """The newest expert's embeddings of the older domains' test clips, generated against true."""
    tests, sizes, newest = data.tests, run.settings.sizes, data.domains[-1]
    networks, older = [run.backbones[name] for name in foil.networks], len(foil.stages[-2].networks)
    clips = [tests.clips[index] for index in tests.clip_of_window.tolist()]
    is_old = torch.tensor([clip.domain in (d.name for d in data.domains[:-1]) for clip in clips])
    if older == len(networks) or not is_old.any():
        return {}
    new = embeddings_of(run, networks, [newest.clips], sizes.rows, newest.name, "training")
    known, true = (
        torch.from_numpy(concatenate(list(map(tests.embeddings, part))))[is_old]
        for part in (networks[:older], networks[older:])
    )
    old = Embeddings(known, torch.tensor([tests.classes.index(c.label) for c in clips])[is_old])
    added = [network.embedding_size for network in networks[older:]]

    def cosines(method: str) -> list[float]:
        generated = completed(old, new, added, method, sizes).values[:, known.shape[1] :]
        return [round(x, 3) for x in ((generated * true).sum(1) / len(added)).tolist()]

    return {"MLP": cosines("mlp"), "Feat-Mean": cosines("mean")}


def _baseline(run: Run, data: StudyData) -> list[Tensor]:
    """After each domain, the probabilities from the least uncertain set of batch norms."""
    first = run.primary(data.domains[0].name)
    later = (
        with_own_norms(run, first, domain.clips, len(domain.classes), f"{domain.name}-norms")
        for domain in data.domains[1:]
    )
    outputs = [data.tests.by_output_layer(network) for network in (first, *later)]
    return [least_entropy(outputs[: at + 1]) for at in range(len(outputs))]


def _published(choices: Choices, data: StudyData, wanted: Collection[str], trial: Trial) -> None:
    needs = {"ensemble": ENSEMBLE, SEQUENTIAL: ("foil-noreplay",), BASELINE: ("foil",)}
    names = [name for name in PUBLISHED if any(name in needs.get(each, (each,)) for each in wanted)]
    settings = replace(
        data.settings(replace(choices, recipe="foil")), systems={n: SYSTEMS[n] for n in names}
    )
    run, tests = _learn(data.first_run(settings), data.domains), data.tests
    systems = {system.name: system for system in run.systems}
    for name in wanted:
        if name == SEQUENTIAL:
            primaries = [systems["foil-noreplay"].primaries[d.name] for d in data.domains]
            chances = [tests.by_output_layer(run.backbones[each]) for each in primaries]
        elif name == BASELINE:
            chances = _baseline(run, data)
        else:
            trial.accuracy[name] = tests.accuracy_by_stage(run, needs.get(name, (name,)))
            continue
        trial.accuracy[name] = [tests.accuracy_of(each, run) for each in chances]
    if "foil" in wanted and "rf" in wanted and len(data.domains) > 1:
        trial.similarity = _similarities(run, systems["foil"], data)


def run_trial(choices: Choices, data: StudyData, wanted: Collection[str]) -> Trial:
    """`wanted` is one of `APART`, or any of the others."""
    trial, name = Trial(resolve(choices).seed), next(iter(wanted))
    if name not in APART:
        _published(choices, data, wanted, trial)
        return trial
    settings, domains = data.settings(replace(choices, **APART[name])), data.domains
    if name in AT_ONCE:
        # Given twice the steps, so that it is never the less trained.
        sizes = replace(settings.sizes, least_steps=settings.sizes.least_steps * 2)
        settings = replace(settings, sizes=sizes)
        domains = [NewDomain("all", data.everything, domains[-1].classes)]
    trial.accuracy[name] = data.tests.accuracy_by_stage(_learn(data.first_run(settings), domains))
    return trial
