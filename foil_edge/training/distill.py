"""`distill`: a run's experts folded into one student network."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import msgspec
import numpy as np

from foil_edge.console import say
from foil_edge.data.dataset import Clip, Dataset
from foil_edge.data.folders import audio_files
from foil_edge.data.labels import match_name
from foil_edge.errors import FoilError
from foil_edge.training.data.augment import Augmenter
from foil_edge.training.data.loading import read_clips, validation_split
from foil_edge.training.data.mel_cache import MelCache
from foil_edge.training.data.sampler import sample_windows
from foil_edge.training.device import seeded
from foil_edge.training.head.detection import Embedder, with_detectors, with_examples
from foil_edge.training.models.backbone import Backbone
from foil_edge.training.replay.schedule import replay_all, sketches_of, take_sketches
from foil_edge.training.run import ExpertNetwork, FloatScorer, Run
from foil_edge.training.run_io import creating_run, save_run
from foil_edge.training.student import student_detectors, train_student

REPLAY_ROUNDS = 3  # times the replay that `train` makes
VALIDATION_SHARE = 0.1  # of the examples are kept from the student, to measure agreement


class Distilled(msgspec.Struct):
    width: int
    agreement_percent: float | None  # the same top class as the teacher, on validation windows
    windows: int


def _newest_clips(run: Run, dataset: Dataset) -> list[Clip]:
    newest = run.domains[-1].name
    name = dataset.domains[0] if dataset.unnamed else match_name(newest, dataset.domains)
    if not name or not (clips := dataset.select(name, "train")):
        raise FoilError(f"The data has no training clips of {newest}, the run's newest domain.")
    return clips


def replay_validation(teacher: Run, domain: str, examples: int) -> list[int]:
    """The replayed examples to keep back. All those of one sketch go together."""
    sketches = sketches_of(teacher, domain)
    sources = np.arange(examples) % (len(sketches.labels) if sketches else examples)
    count = sources.max() + 1
    kept_back = seeded(0, "validation").permutation(count)[: round(VALIDATION_SHARE * count)]
    return np.flatnonzero(np.isin(sources, kept_back)).tolist()


def _student_run(
    teacher: Run, network: Backbone, by_domain: dict[str, MelCache], embedder: Embedder
) -> Run:
    domains = [msgspec.structs.replace(d, held_out_accuracy=None) for d in teacher.domains]
    first = ExpertNetwork("student", network)
    student = Run.of_network(teacher.settings, "student", teacher.classes, domains, first)
    student = replace(student, thresholds=teacher.thresholds, other_sounds=teacher.other_sounds)
    if not network.dimensions.multi_label:
        student = with_examples(Run.empty(student.settings), student, by_domain)
        if teacher.detectors:
            detectors = student_detectors(teacher, network, list(by_domain.values()), embedder)
            student = replace(student, detectors=detectors)
        else:  # a run of format 1
            student = with_detectors(student)
    if not teacher.sketches:
        return student
    rng = seeded(teacher.settings.seed, "sketches")
    sketches = {name: take_sketches(student, network, c, rng) for name, c in by_domain.items()}
    return replace(student, sketches=sketches)


def _agreement(teacher: Run, student: Run, caches: Sequence[MelCache]) -> tuple[float | None, int]:
    rng, frames, same = seeded(0, "agreement"), teacher.window_frames, []
    scorers = FloatScorer(teacher), FloatScorer(student)
    augmenter = Augmenter(teacher.front_end, "light")
    for cache in filter(len, (cache.sounds for cache in caches)):
        for window, _ in sample_windows(cache, min(2 * len(cache), 100), frames, augmenter, rng):
            theirs, ours = (each.score(window).probabilities.argmax() for each in scorers)
            same.append(bool(theirs == ours))
    return 100 * sum(same) / len(same) if same else None, len(same)


def distill(
    teacher: Run,
    out: Path,
    dataset: Dataset | None,
    unlabelled: Path | None,
    width: int,
    embedder: Embedder,
) -> Distilled:
    with creating_run(out) as writer:
        clips = _newest_clips(teacher, dataset) if dataset else []
        # The student never sees a label, so any will do.
        paths = audio_files(unlabelled) if unlabelled else []
        others = [Clip(path, teacher.classes[0], "", "train") for path in paths]
        real, extra = read_clips(
            [clips, others], teacher.classes, teacher.front_end, writer.scratch
        )
        older = replace(teacher, domains=teacher.domains[:-1]) if real else teacher
        by_domain = replay_all(older, real, REPLAY_ROUNDS)
        kept_back = {n: replay_validation(teacher, n, len(c)) for n, c in by_domain.items()}
        if real:
            by_domain[newest := teacher.domains[-1].name] = real
            kept_back[newest] = validation_split(clips, teacher.settings.seed, VALIDATION_SHARE)
        training = [by_domain[name].without(kept_back[name]) for name in reversed(by_domain)]
        say(f"Distilling {len(teacher.networks)} networks into one CNN14 of width {width}.")
        augmenter = Augmenter(teacher.front_end, recorded=real)
        training += filter(len, [extra])
        network = train_student(teacher, training, augmenter, width, embedder)
        student = _student_run(teacher, network, by_domain, embedder)
        validation = [cache.subset(kept_back[name]) for name, cache in by_domain.items()]
        result = Distilled(width, *_agreement(teacher, student, validation))
        save_run(student, writer)
    return result
