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
from foil_edge.study.trial import APART, EVERYTHING, FROM_SCRATCH, StudyData, Trial, run_trial
from foil_edge.training.data.loading import extend_classes, fingerprint, read_clips
from foil_edge.training.incremental import NewDomain
from foil_edge.training.run_io import RUN_FORMAT, load_run
from foil_edge.training.settings import Choices, resolve


def _read(
    dataset: Dataset, choices: Choices, start_from: Path | None, scratch: Path, pooled: bool
) -> StudyData:
    start = load_run(start_from) if start_from else None
    if start and (start.head_kind != "linear" or len(start.domains) > 1):
        raise FoilError(f"A study starts from a base or a checkpoint, and {start_from} is neither.")
    front_end = start.front_end if start else PANNS
    window_s = resolve(choices, start.settings if start else None).window_s
    groups = list(filter(None, (dataset.select(name, "train") for name in dataset.domains)))
    classes = list(accumulate(groups, extend_classes, initial=list[str]()))[1:]
    tests, every = clips_to_score(dataset, classes[-1]), dataset.select(split="train")
    *caches, everything = read_clips([*groups, every], classes[-1], front_end, scratch)
    domains = list(map(NewDomain, (clips[0].domain for clips in groups), caches, classes))
    return StudyData(
        domains,
        everything,
        ScoringSet(tests, classes[-1], front_end, window_s, scratch, pooled),
        start and start.without_classes(),
    )


def _part(
    dataset: Dataset, trials: Path, start_from: Path | None, choices: Choices, wanted: Sequence[str]
) -> Trial:
    start = RUN_FORMAT.read(start_from) if start_from else None
    about = [resolve(choices), choices, wanted, fingerprint(dataset.clips), start]
    identity = hashlib.sha256(msgspec.json.encode(about))
    path = trials / f"{identity.hexdigest()[:16]}.json"
    if not path.exists():
        pooled = wanted[0] not in FROM_SCRATCH
        trial = run_trial(choices, _read(dataset, choices, start_from, trials, pooled), wanted)
        write_whole(path, msgspec.json.encode(trial))
    return msgspec.json.decode(path.read_bytes(), type=Trial)


def run_study(
    dataset: Dataset,
    out: Path,
    choices: Choices,
    seeds: int,
    only: Sequence[str],
    jobs: int,
    start_from: Path | None = None,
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

    wanted = [
        name
        for name in EVERYTHING
        if name in (only or (EVERYTHING if start_from else FROM_SCRATCH))
    ]
    groups = filter(
        None, [[n for n in wanted if n not in APART], *([n] for n in wanted if n in APART)]
    )
    trials = {seed: Trial(seed) for seed in range(first, first + seeds)}
    work = zip(
        *((replace(choices, seed=seed), group) for group in groups for seed in trials), strict=True
    )
    threads = max(1, min(torch.get_num_threads(), (os.cpu_count() or 1) // jobs))
    with ProcessPoolExecutor(jobs, get_context("spawn"), torch.set_num_threads, (threads,)) as pool:
        for part in pool.map(partial(_part, dataset, folder, start_from), *work):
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
