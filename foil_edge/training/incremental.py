"""Adding one domain to a run. `foil_step` is the method, from top to bottom."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import NamedTuple

import msgspec
import torch

from foil_edge.runtime.evaluation import Accuracy, accuracy
from foil_edge.training.data.mel_cache import MelCache
from foil_edge.training.device import seeded
from foil_edge.training.experts import ExpertTrainer, expert_plan
from foil_edge.training.head.clip_classifier import fit_clip_classifier
from foil_edge.training.head.detection import (
    Embedder,
    float_embedder,
    with_detectors,
    with_examples,
    with_thresholds_over,
)
from foil_edge.training.head.embeddings import Embeddings, embed, sample_evenly
from foil_edge.training.head.feature_generation import completed
from foil_edge.training.head.prototypes import fit_prototypes
from foil_edge.training.models.backbone import Backbone
from foil_edge.training.replay.schedule import FULL_DOMAINS, replay_all, take_sketches
from foil_edge.training.run import Domain, ExpertNetwork, FloatScorer, Run, Stage, System


@dataclass(frozen=True)
class NewDomain:
    name: str
    clips: MelCache
    classes: list[str]  # those of the run, and then any new ones
    validation: list[int] = field(default_factory=list)  # clips that only the last classifier sees
    checkpoints: Path | None = None  # the start of the names of files of unfinished training

    @property
    def training_clips(self) -> MelCache:
        """What networks learn from. A clip that is only not X would pass for background there."""
        hard_negatives = (at for at, clip in enumerate(self.clips.clips) if clip.absent)
        return self.clips.without([*self.validation, *hard_negatives])


class Step(NamedTuple):
    networks: dict[str, ExpertNetwork]  # the run's, and the new ones
    system: System
    before_validation: Stage  # the classifier as it is without the validation clips


def embeddings_of(
    run: Run, networks: Sequence[Backbone], caches: Sequence[MelCache], count: int, *purpose: str
) -> Embeddings:
    if not (caches := list(filter(len, caches))):
        return Embeddings()
    rng, strength = seeded(run.settings.seed, *purpose), run.settings.augmentation
    windows, count = sample_evenly(caches, count, run.window_frames, strength, rng)
    return embed(networks, windows, count, "embedding windows")


def foil_step(run: Run, new: NewDomain) -> Step:
    """Learn a domain with the run's method, from no audio but its own."""
    system, method, sizes = run.system, run.method, run.settings.sizes
    clips, networks, old = new.training_clips, dict(run.networks), run.system.embeddings
    number = len({networks[name].expert for name in system.networks}) + 1
    plan = expert_plan(number, method) if clips.sounds else {}

    # 1. Replay the old domains. A linear head has no stored embeddings, so it always needs that.
    lacks_embeddings = bool(plan) and run.head_kind == "linear"
    is_untrained = bool(plan) and next(iter(plan)) not in networks
    wants_replay = lacks_embeddings or (is_untrained and method.replay != "none")
    replay = list(replay_all(run, clips).values()) if wants_replay else []

    # 2. Train the expert: a network fine-tuned on the clips and replay, and one from scratch.
    trainer = ExpertTrainer(run, clips, len(new.classes), new.checkpoints)
    for name, architecture in plan.items():
        if name in networks:
            continue
        if architecture:
            network = trainer.from_scratch(name, architecture)
        else:
            network = trainer.fine_tuned(name, replay if method.replay != "none" else [])
        networks[name] = ExpertNetwork(new.name, network)
    names = [*system.networks, *plan]
    backbones = [networks[name].network for name in names]
    older, added = backbones[: len(system.networks)], backbones[len(system.networks) :]

    # 3. Embed the clips with every network. Replay of sketches shows how the new networks really
    #    answer to the old domains, mistakes included.
    if lacks_embeddings:
        old += embeddings_of(run, older, replay, sizes.rows, "first expert")
    trained = embeddings_of(run, backbones, [clips], sizes.rows, new.name, "training")
    count = round(sizes.rows * len(new.validation) / len(clips))
    validation = embeddings_of(
        run, backbones, [new.clips.subset(new.validation)], count, new.name, "validation"
    )
    seen = trained
    if method.replay == "sketch":
        count = sizes.rows * min(len(replay), FULL_DOMAINS) * 2 // 3
        seen += embeddings_of(run, backbones, replay, count, new.name, "replay")

    # 4. Generate the new networks' part of the old embeddings.
    seeded(run.settings.seed, new.name, "classifier")
    added_sizes = [network.embedding_size for network in added]
    old = completed(old, seen, added_sizes, method.features, sizes)

    # 5. Fit the prototypes, on all domains. Background alone changes no class.
    def stage(new_embeddings: Embeddings) -> Stage:
        if not plan:
            return replace(system.stages[-1], domain=new.name)
        examples = (new_embeddings if method.features == "none" else old + new_embeddings).sounds
        earlier = system.stages[-1].weights if system.stages else torch.empty(0, 0)
        smoothed, classes = method.replay == "sketch", len(new.classes)
        weights = fit_prototypes(examples, classes, sizes.classifier_epochs, smoothed, earlier)
        return Stage(new.name, names, weights)

    first = stage(seen)
    last = stage(seen + validation) if validation else first
    kept = old + trained + validation
    primary = next(iter(plan)) if plan else system.primaries[run.domains[-1].name]
    extended = System(
        system.name,
        system.primaries | {new.name: primary},
        [*system.stages, last],
        replace(kept, values=kept.values.half().float()),
    )
    return Step(networks, extended, first)


def _accuracy(run: Run, clips: MelCache) -> Accuracy:
    """On one plain window of each clip."""
    rng, scorer = seeded(run.settings.seed, "validation"), FloatScorer(run)
    windows = (clips.window(index, run.window_frames, rng) for index in range(len(clips)))
    chosen = [int(scorer.score(window).probabilities.argmax()) for window in windows]
    return accuracy(clips.labels.tolist(), chosen)


def logistic_stage(run: Run, validation: bool) -> Stage:
    """Fitted to the stored examples, with or without those for validation."""
    assert run.examples
    fitted = fit_clip_classifier(run.examples, len(run.classes), validation)
    weight, bias = map(torch.from_numpy, fitted)
    return Stage(run.domains[-1].name, run.system.networks, weight, "logistic", bias)


def _steps(run: Run, new: NewDomain) -> list[Step]:
    """One for each system. A later one finds the networks that an earlier one has trained."""
    networks, steps = run.networks, []
    for system in run.systems:
        steps.append(foil_step(replace(run, systems=[system], networks=networks), new))
        networks = steps[-1].networks
    return steps


def add_domain(run: Run, new: NewDomain, embedder: Embedder = float_embedder) -> Run:
    """The run with one more domain."""
    domain = Domain(new.name, sorted(set(new.clips.labels.tolist())), len(new.clips))
    grown = replace(run, classes=new.classes, domains=[*run.domains, domain])
    if is_frozen := bool(run.method.frozen and run.networks):
        primaries = run.system.primaries | {new.name: run.system.networks[0]}
        stages = [*run.system.stages, replace(run.system.stages[-1], domain=new.name)]
        grown = replace(grown, systems=[replace(run.system, primaries=primaries, stages=stages)])
        trials = {run.system.name: stages[-1]}
    else:
        steps = _steps(run, new)
        grown = replace(grown, systems=[s.system for s in steps], networks=steps[-1].networks)
        trials = {step.system.name: step.before_validation for step in steps}

    if not new.clips.sounds and run.head.multi_label:
        return with_thresholds_over(grown, new.clips)
    grown = with_examples(run, grown, {new.name: new.clips}, new.validation, embedder)
    if is_frozen and new.clips.sounds:
        stages = [*run.system.stages, logistic_stage(grown, validation=True)]
        grown = replace(grown, systems=[replace(grown.system, stages=stages)])
        if new.validation:
            trials = {run.system.name: logistic_stage(grown, validation=False)}
    grown = with_detectors(grown)

    if new.validation:
        score = _accuracy(grown.with_stages(trials), new.clips.subset(new.validation))
        domain = msgspec.structs.replace(domain, held_out_accuracy=score)
        grown = replace(grown, domains=[*run.domains, domain])
    if run.method.replay == "sketch":
        rng = seeded(run.settings.seed, new.name, "sketches")
        sketches = take_sketches(grown, grown.primary(), new.clips, rng)
        grown = replace(grown, sketches=run.sketches | {new.name: sketches})
    return grown
