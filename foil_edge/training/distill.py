"""`distill`: a run's experts folded into one student network."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import msgspec
import numpy as np

from foil_edge.console import say
from foil_edge.data.dataset import Clip, Dataset
from foil_edge.data.folders import audio_files
from foil_edge.data.labels import match_name
from foil_edge.errors import FoilError
from foil_edge.training.data.augment import Augmenter
from foil_edge.training.data.mel_cache import BACKGROUND_LABEL, Bank
from foil_edge.training.head.gate import gate_lone_network
from foil_edge.training.device import seeded
from foil_edge.training.data.loading import read_banks
from foil_edge.training.models.backbone import Network
from foil_edge.training.replay.schedule import recall_all, recall_few, take_sketches
from foil_edge.training.head.embeddings import views
from foil_edge.training.run import FloatScorer, Member, Run, lone_run
from foil_edge.training.run_io import creating_run, save_run
from foil_edge.training.student import tutor

REPLAY_ROUNDS = 3  # times the replay that `train` makes
CHECK_EVERY = 8  # one example in this many is kept from the student, to measure agreement


class Distilled(msgspec.Struct):
    width: int
    agreement_percent: float  # the same top class as the teacher, on windows not trained on
    windows: int


@dataclass(frozen=True)
class _Material:
    by_domain: dict[str, Bank]
    taught: Sequence[Bank]  # the newest domain first
    kept_back: Sequence[Bank]


def _newest_clips(run: Run, dataset: Dataset) -> list[Clip]:
    newest = run.domains[-1].name
    name = dataset.domains[0] if dataset.unnamed else match_name(newest, dataset.domains)
    if not name or not (clips := dataset.select(name, "train")):
        raise FoilError(f"The data has no training clips of {newest}, the run's newest domain.")
    return clips


def _split(bank: Bank) -> tuple[Bank, Bank]:
    kept = seeded(0, "check").permutation(len(bank))[: len(bank) // CHECK_EVERY]
    return bank.subset(np.setdiff1d(range(len(bank)), kept)), bank.subset(kept)


def _gather(teacher: Run, real: Bank, unlabelled: Bank) -> _Material:
    """Replay of each domain that has no `real` clips. Either bank may be empty."""
    newest, system = teacher.domains[-1].name, next(iter(teacher.systems))
    older = replace(teacher, domains=teacher.domains[:-1]) if len(real) else teacher
    by_domain = recall_all(older, system, real, REPLAY_ROUNDS)
    parts = [_split(bank) for bank in (*reversed(by_domain.values()), *filter(len, [unlabelled]))]
    if len(real):
        # Real clips are too precious to keep back, so replay is checked in their place.
        by_domain[newest] = real
        parts.insert(0, (real, recall_few(teacher).get(newest, Bank())))
    return _Material(by_domain, *zip(*parts, strict=True))


def _student_run(teacher: Run, network: Network, by_domain: dict[str, Bank]) -> Run:
    settings = teacher.settings
    student = lone_run(settings, teacher.classes, teacher.domains, Member("student", network))
    student.thresholds = teacher.thresholds
    gate_lone_network(student, list(by_domain.values()))
    if teacher.sketches:
        rng = seeded(settings.seed, "sketches")
        for name, bank in by_domain.items():
            student.sketches[name] = take_sketches(network, bank, settings, rng)
    return student


def _agreement(teacher: Run, student: Run, banks: Sequence[Bank]) -> tuple[float, int]:
    rng, frames, same = seeded(0, "agreement"), teacher.settings.window_frames, []
    scorers = FloatScorer(teacher), FloatScorer(student)
    for bank in filter(len, banks):
        for window, label in views(bank, min(2 * len(bank), 100), frames, Augmenter("light"), rng):
            if label != BACKGROUND_LABEL:
                theirs, ours = (each.score(window).probabilities.argmax() for each in scorers)
                same.append(bool(theirs == ours))
    return 100 * sum(same) / max(1, len(same)), len(same)


def distill(
    teacher: Run, out: Path, dataset: Dataset | None, unlabelled: Path | None, width: int | None
) -> Distilled:
    width = width or teacher.newest_lead.shape.width
    with creating_run(out) as writer:
        clips = _newest_clips(teacher, dataset) if dataset else []
        # The student never sees a label, so any will do.
        paths = audio_files(unlabelled) if unlabelled else []
        others = [Clip(path, teacher.classes[0], "", "train") for path in paths]
        real, extra = read_banks([clips, others], teacher.classes, writer.scratch)
        material = _gather(teacher, real, extra)
        say(f"Distilling {len(teacher.members)} networks into one CNN14 of width {width}.")
        network = tutor(teacher, material.taught, Augmenter("strong", real), width)
        student = _student_run(teacher, network, material.by_domain)
        result = Distilled(width, *_agreement(teacher, student, material.kept_back))
        save_run(student, writer)
    return result
