"""`study`: every trial, in as many processes as asked for, kept as it finishes."""

import hashlib
import os
from collections.abc import Sequence
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from itertools import accumulate
from multiprocessing import get_context
from pathlib import Path

import msgspec
import torch
from msgspec.structs import replace

from foil_edge.audio.frontend import PANNS
from foil_edge.data.dataset import Dataset
from foil_edge.errors import FoilError
from foil_edge.runtime.evaluation import clips_to_score
from foil_edge.storage.durable import write_whole
from foil_edge.study.scoring import ScoringSet
from foil_edge.study.tables import plot_similarity, write_tables
from foil_edge.study.trial import APART, EVERYTHING, StudyData, Trial, run_trial
from foil_edge.training.data.loading import extend_classes, fingerprint, read_clips
from foil_edge.training.incremental import NewDomain
from foil_edge.training.settings import Choices, resolve


def _read(dataset: Dataset, window_s: float, scratch: Path) -> StudyData:
    groups = list(filter(None, (dataset.select(name, "train") for name in dataset.domains)))
    classes = list(accumulate(groups, extend_classes, initial=list[str]()))[1:]
    tests, every = clips_to_score(dataset, classes[-1]), dataset.select(split="train")
    *caches, everything = read_clips([*groups, every], classes[-1], PANNS, scratch)
    domains = list(map(NewDomain, (clips[0].domain for clips in groups), caches, classes))
    return StudyData(domains, everything, ScoringSet(tests, classes[-1], PANNS, window_s, scratch))


def _part(dataset: Dataset, trials: Path, choices: Choices, wanted: Sequence[str]) -> Trial:
    settings = resolve(choices)
    identity = hashlib.sha256(msgspec.json.encode([settings, wanted, fingerprint(dataset.clips)]))
    path = trials / f"{identity.hexdigest()[:16]}.json"
    if not path.exists():
        trial = run_trial(choices, _read(dataset, settings.window_s, trials), wanted)
        write_whole(path, msgspec.json.encode(trial))
    return msgspec.json.decode(path.read_bytes(), type=Trial)


def run_study(
    dataset: Dataset, out: Path, choices: Choices, seeds: int, only: Sequence[str], jobs: int
) -> list[Trial]:
    if not dataset.has_test_split or not dataset.select(split="train"):
        raise FoilError(
            "The study needs training clips and test clips. See docs/data.md for splits."
        )
    if unknown := set(only) - set(EVERYTHING):
        raise FoilError(
            f"The study has no {', '.join(sorted(unknown))}. It has: {', '.join(EVERYTHING)}."
        )
    if choices.recipe or choices.method:
        raise FoilError(
            "The study sets the recipes itself. Take `recipe` and [method] out of the settings."
        )
    first, folder = resolve(choices).seed, out / ".foil-edge-trials"
    if out.exists() and any(out.iterdir()) and not folder.exists():
        raise FoilError(f"{out} holds other files than a study. Name another folder.")
    folder.mkdir(parents=True, exist_ok=True)

    wanted = [name for name in EVERYTHING if name in (only or EVERYTHING)]
    groups = filter(
        None, [[n for n in wanted if n not in APART], *([n] for n in wanted if n in APART)]
    )
    trials = {seed: Trial(seed) for seed in range(first, first + seeds)}
    work = zip(
        *((replace(choices, seed=seed), group) for group in groups for seed in trials), strict=True
    )
    threads = max(1, min(torch.get_num_threads(), (os.cpu_count() or 1) // jobs))
    with ProcessPoolExecutor(jobs, get_context("spawn"), torch.set_num_threads, (threads,)) as pool:
        for part in pool.map(partial(_part, dataset, folder), *work):
            trials[part.seed].accuracy |= part.accuracy
            trials[part.seed].similarity |= part.similarity
    results = list(trials.values())
    write_whole(out / "study.json", msgspec.json.encode(results))
    learned = [name for name in dataset.domains if dataset.select(name, "train")]
    write_whole(out / "study.md", write_tables(results, learned).encode())
    if results[0].similarity:
        plot_similarity(results, out / "similarity.png")
    else:
        (out / "similarity.png").unlink(missing_ok=True)
    return results
