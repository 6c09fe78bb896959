"""`train`: teach a run the domains of a dataset that it does not know yet."""

import hashlib
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import replace
from itertools import accumulate
from pathlib import Path

import msgspec

from foil_edge.console import say
from foil_edge.data.dataset import BACKGROUND, Clip, Dataset
from foil_edge.data.entries import MAX_DOMAINS
from foil_edge.data.labels import match_name
from foil_edge.data.summary import describe_classes
from foil_edge.errors import FoilError
from foil_edge.starter import STARTER_RUN
from foil_edge.storage.writing import Writer, writing
from foil_edge.training.data.loading import (
    LEAST_SOURCES,
    extend_classes,
    fingerprint,
    read_clips,
    validation_split,
)
from foil_edge.training.distributed import broadcast, process_group
from foil_edge.training.head.detection import Embedder, float_embedder
from foil_edge.training.incremental import NewDomain, add_domain
from foil_edge.training.models.backbone import frozen
from foil_edge.training.run import Run
from foil_edge.training.run_io import RUN_FORMAT, load_run, save_run
from foil_edge.training.settings import Choices, resolve


def _open(folder: Path, start_from: Path | None, choices: Choices) -> Run:
    if start_from and RUN_FORMAT.holds(folder):
        theirs, ours = (RUN_FORMAT.read(each).networks for each in (start_from, folder))
        if any(ours.get(name) != stored for name, stored in theirs.items()):
            raise FoilError(
                f"{folder} holds a run that did not start from {start_from}. Name another."
            )
    source = folder if RUN_FORMAT.holds(folder) else start_from
    if source is None:
        return Run.empty(resolve(choices))
    run = load_run(source)
    settings = resolve(choices, run.settings)
    is_bare_base = run.method.frozen and run.head_kind == "linear" and not run.examples
    if source == start_from and not run.started_from:
        run = replace(
            run, started_from="starter" if source == STARTER_RUN else source.resolve().name
        )
    if settings.window_s != run.window_s and not is_bare_base:
        raise FoilError(f"The run's window is {run.window_s:g} s, and it cannot change.")
    if settings.systems != run.settings.systems and run.head_kind != "linear":
        raise FoilError(f"The run's recipe is {run.settings.recipe}, and its method cannot change.")
    return run.with_settings(settings)


def _new_domains(run: Run, dataset: Dataset) -> list[list[Clip]]:
    learned = [domain.name for domain in run.domains]
    groups: list[list[Clip]] = []
    for name in dataset.domains:
        if match_name(name, learned) is None:
            groups += filter(None, [dataset.select(name, "train")])
        elif dataset.unnamed:
            raise FoilError("Name the domain of these clips, such as the room: --domain NAME.")
        else:
            say(f"{name} is learned already, and is not read. New clips need a new domain.")
    if len(learned) + len(groups) > MAX_DOMAINS:
        raise FoilError(f"A run can have at most {MAX_DOMAINS} domains.")
    return groups


def _a_class_first(groups: list[list[Clip]]) -> list[list[Clip]]:
    """Background can only be told from something, so a domain of it alone waits for a class."""
    first = next((clips for clips in groups if any(c.label != BACKGROUND for c in clips)), None)
    if first is None:
        raise FoilError("The data has no training clips of any class.")
    return sorted(groups, key=lambda clips: clips is not first)


def _as_pretrained(run: Run, clips: Sequence[Clip]) -> Run:
    """An imported run lets go of its classes when they are not the user's."""
    labels = {clip.label for clip in clips} - {BACKGROUND}
    if run.head_kind != "linear" or not run.domains[0].imported or not labels:
        return run
    if not run.head.multi_label and any(match_name(label, run.classes) for label in labels):
        return run
    if run.origin != "base":
        say("The checkpoint serves as a pretrained expert: your classes take the place of its own.")
    return run.without_classes()


def _checkpoints(writer: Writer, run: Run, clips: Sequence[Clip], validation: list[int]) -> Path:
    """Unfinished training is resumed only if the run, the settings and the clips are the same."""
    identity = [run.settings, run.classes, run.fingerprints, fingerprint(clips), validation]
    return writer.scratch / hashlib.sha256(msgspec.json.encode(identity)).hexdigest()[:16]


def train(
    dataset: Dataset,
    folder: Path,
    choices: Choices,
    start_from: Path | None = None,
    embedder: Embedder = float_embedder,
) -> Run:
    """The run is saved after each domain."""
    with process_group(), ExitStack() as stack:
        writer: Writer | None = None  # only the first process has one

        def begin() -> Run:
            nonlocal writer
            writer = stack.enter_context(writing(RUN_FORMAT, folder))
            return _open(folder, start_from, choices)

        run = broadcast(begin)
        for network in run.backbones.values():
            frozen(network)  # it may have come from another process's device
        groups = _new_domains(run, dataset)
        run = _as_pretrained(run, [clip for clips in groups for clip in clips])
        if not run.classes:
            groups = _a_class_first(groups)
        elif not groups:
            say("There is nothing new to learn.")
            return save_run(run, writer) if writer and not RUN_FORMAT.holds(folder) else run
        classes = list(accumulate(groups, extend_classes, initial=run.classes))
        for clips, known in zip(groups, classes, strict=False):
            say("\n".join(describe_classes(clips, known)))
        caches = read_clips(groups, classes[-1], run.front_end, writer.scratch if writer else None)
        for clips, cache, known in zip(groups, caches, classes[1:], strict=True):
            name = clips[0].domain
            say(f"Learning {name} from {len(clips)} clips.")
            validation = (
                [] if dataset.has_test_split else validation_split(clips, run.settings.seed)
            )
            checkpoints = _checkpoints(writer, run, clips, validation) if writer else None
            run = add_domain(run, NewDomain(name, cache, known, validation, checkpoints), embedder)
            if writer:
                run = save_run(run, writer)
            if score := run.domains[-1].held_out_accuracy:
                say(f"{name}: {score['macro']:.1f}% macro on {len(validation)} validation clips.")
            elif not dataset.has_test_split:
                say(f"{name}: not validated, as no class has {LEAST_SOURCES} separate recordings.")
    return run
