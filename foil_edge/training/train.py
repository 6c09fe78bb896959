"""`train`: teach a run the domains of a dataset that it does not know yet."""

import hashlib
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path

import msgspec

from foil_edge.console import say
from foil_edge.data.dataset import BACKGROUND, Clip, Dataset
from foil_edge.data.entries import MAX_DOMAINS
from foil_edge.data.labels import match_name
from foil_edge.errors import FoilError
from foil_edge.storage.writing import Writer, writing
from foil_edge.training.deciding import Lesson
from foil_edge.training.data.loading import (
    extend_classes,
    fingerprint,
    hold_out,
    read_banks,
    remark_on_single_clips,
)
from foil_edge.training.incremental import learn_domain
from foil_edge.training.run import Run, System, on_device
from foil_edge.training.settings import Choices, resolve
from foil_edge.training.run_io import RUN_FORMAT, load_run, save_run
from foil_edge.training.distributed import from_first, teamwork


def _open(folder: Path, start_from: Path | None, choices: Choices) -> Run:
    if start_from and RUN_FORMAT.holds(folder):
        theirs, ours = (RUN_FORMAT.read(each).networks for each in (start_from, folder))
        if any(ours.get(name) != entry for name, entry in theirs.items()):
            raise FoilError(
                f"{folder} holds a run that did not start from {start_from}. Name another."
            )
    source = folder if RUN_FORMAT.holds(folder) else start_from
    if source is None:
        return Run(resolve(choices))
    run = load_run(source)
    settings = resolve(choices, run.settings)
    if settings.window_s != run.window_s:
        raise FoilError(f"The run's window is {run.window_s:g} s, and it cannot change.")
    if settings.systems != run.settings.systems and not run.lone_network:
        raise FoilError(f"The run's recipe is {run.settings.recipe}, and its method cannot change.")
    return replace(run, settings=settings)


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
    network, labels = run.lone_network, {clip.label for clip in clips} - {BACKGROUND}
    if network is None or run.domains[0].clips or not labels:
        return run
    if not network.shape.multi_label and any(match_name(label, run.classes) for label in labels):
        return run
    say("The checkpoint serves as a pretrained expert: your classes take the place of its own.")
    first = msgspec.structs.replace(run.domains[0], labels=[])
    systems = {
        name: System(
            s.leads, [replace(stage, prototypes=stage.prototypes[:0]) for stage in s.stages], s.rows
        )
        for name, s in run.systems.items()
    }
    return replace(run, classes=[], domains=[first, *run.domains[1:]], systems=systems)


def _progress_prefix(writer: Writer, run: Run, clips: Sequence[Clip], held_out: list[int]) -> Path:
    """Work in hand is resumed only if the run, the settings and the clips are the same."""
    identity = msgspec.json.encode(
        [run.settings, run.classes, run.domains, run.thresholds, fingerprint(clips), held_out]
    )
    return writer.scratch / hashlib.sha256(identity).hexdigest()[:16]


def train(dataset: Dataset, folder: Path, choices: Choices, start_from: Path | None = None) -> Run:
    """The run is saved after each domain."""
    with teamwork(), ExitStack() as stack:
        writers: list[Writer] = []

        def begin() -> Run:
            writers.append(stack.enter_context(writing(RUN_FORMAT, folder)))
            return _open(folder, start_from, choices)

        run = on_device(from_first(begin))
        groups = _new_domains(run, dataset)
        run = _as_pretrained(run, [clip for clips in groups for clip in clips])
        if not run.classes:
            groups = _a_class_first(groups)
        elif not groups:
            say("There is nothing new to learn.")
            return run
        classes = [run.classes]
        for clips in groups:
            remark_on_single_clips(clips)
            classes.append(extend_classes(classes[-1], clips))
        banks = read_banks(groups, classes[-1], writers[0].scratch if writers else None)
        for clips, bank, known in zip(groups, banks, classes[1:], strict=True):
            name = clips[0].domain
            say(f"Learning {name} from {len(clips)} clips.")
            held_out = [] if dataset.has_test_split else hold_out(clips, run.settings.seed)
            progress = _progress_prefix(writers[0], run, clips, held_out) if writers else None
            run = on_device(learn_domain(run, Lesson(name, bank, held_out), known, progress))
            if writers:
                save_run(run, writers[0])
            if score := run.domains[-1].held_out_accuracy:
                say(f"{name}: {score['macro']:.1f}% macro on {len(held_out)} held-out clips.")
    return run
