"""`train`: teach a run the domains and the clips of a dataset that it does not know yet."""

import hashlib
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from dataclasses import replace
from itertools import accumulate
from pathlib import Path
from typing import NamedTuple

import msgspec

from foil_edge.console import say
from foil_edge.data.dataset import BACKGROUND, Clip, Dataset
from foil_edge.data.entries import MAX_DOMAINS
from foil_edge.data.labels import match_name
from foil_edge.data.summary import describe_classes
from foil_edge.errors import FoilError
from foil_edge.starter import STARTER_RUN
from foil_edge.storage.writing import Writer, writing
from foil_edge.training.comparison import compare
from foil_edge.training.correcting import add_clips, add_taught, unlearned, windows_of
from foil_edge.training.data.known_clips import (
    Changes,
    TaughtExamples,
    changes,
    clip_keys,
    keep_all,
    records,
)
from foil_edge.training.data.loading import (
    LEAST_SOURCES,
    extend_classes,
    fingerprint,
    read_clips,
    validation_split,
)
from foil_edge.training.data.mel_cache import MelCache
from foil_edge.training.distributed import broadcast, process_group
from foil_edge.training.head.detection import Embedder, float_embedder
from foil_edge.training.head.effect import Conflict, Effect
from foil_edge.training.head.examples import NOTHING, Examples
from foil_edge.training.incremental import NewDomain, add_domain
from foil_edge.training.models.backbone import frozen
from foil_edge.training.run import Run
from foil_edge.training.run_io import RUN_FORMAT, load_run, save_run
from foil_edge.training.settings import Choices, resolve

TAUGHT_DOMAIN = "taught"  # of a run that begins with what the base was taught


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
    names = [name for name in dataset.domains if match_name(name, learned) is None]
    groups = [clips for name in names if (clips := dataset.select(name, "train"))]
    if len(learned) + len(groups) > MAX_DOMAINS:
        raise FoilError(f"A run can have at most {MAX_DOMAINS} domains.")
    return groups


def _changes(run: Run, dataset: Dataset) -> Iterator[Changes]:
    """For each known domain that has clips which are new or have moved."""
    domains, on_record = {d.name: d for d in run.domains}, {clip.domain for clip in run.clips}
    for given in dataset.domains:
        name, clips = match_name(given, list(domains)), dataset.select(given, "train")
        if name is None:
            continue
        change = changes(clips, run.clips) if name in on_record else None
        if change and change.clips and run.head_kind != "linear":
            yield change
        elif change and not change.clips:
            keep_all(clips)
            say(f"{name} is learned already.")
        elif (
            not change
            and (domains[name].imported or len(clips) == domains[name].clips)
            and not dataset.unnamed
        ):
            say(f"{name} is learned already, and is not read. New clips need a new domain.")
        else:
            raise FoilError(
                f"This run cannot add clips to {name}. Give the new ones a domain of their own: "
                "--domain NAME."
            )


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


class Trained(NamedTuple):
    run: Run  # as it is saved
    effects: list[Effect]  # of the last change
    conflicts: list[Conflict]  # if there are any, that change was not saved


class _Session:
    """Takes a run through its changes, and saves it after each."""

    def __init__(self, run: Run, writer: Writer | None, embedder: Embedder, force: bool) -> None:
        self.result, self._learned = Trained(run, [], []), list[str]()
        self._writer, self._embedder, self._force = writer, embedder, force

    def offer(self, run: Run, windows: Examples, names: list[str], what: str) -> bool:
        """Save `run`, unless the clips with these `names` conflict with an old class."""
        effects, conflicts = compare(self.result.run, run, windows, names)
        if conflicts and not self._force:
            self.result = Trained(self.result.run, effects, conflicts)
            return False
        self._learned.append(what)
        if self._writer:
            run = save_run(run, self._writer, f"train: {', '.join(self._learned)}")
        self.result = Trained(run, effects, [])
        return True

    def _offer_clips(self, run: Run, clips: list[Clip], cache: MelCache, what: str) -> bool:
        # Without earlier detectors there is nothing to compare, so one clip is enough.
        heard = cache if self.result.run.detectors else cache.subset([0])
        windows = windows_of(run, heard, self._embedder)
        if is_saved := self.offer(run, windows, [str(clip.path) for clip in clips], what):
            keep_all(clips)
        return is_saved

    def correct(self, change: Changes, cache: MelCache, classes: list[str]) -> bool:
        name, count = change.clips[0].domain, len(change.clips)
        say(f"Learning {count} clips that are new in {name}, or have moved.")
        run = add_clips(self.result.run, change, cache, classes, self._embedder)
        return self._offer_clips(run, change.clips, cache, f"{count} clips in {name}")

    def add(self, clips: list[Clip], cache: MelCache, classes: list[str], validate: bool) -> bool:
        before, name, writer = self.result.run, clips[0].domain, self._writer
        say(f"Learning {name} from {len(clips)} clips.")
        validation = validation_split(clips, before.settings.seed) if validate else []
        checkpoints = _checkpoints(writer, before, clips, validation) if writer else None
        new = NewDomain(name, cache, classes, validation, checkpoints)
        first = sum(domain.clips for domain in before.domains)
        known = [*before.clips, *records(clips, clip_keys(clips), classes, first, name)]
        run = replace(add_domain(before, new, self._embedder), clips=known)
        if score := run.domains[-1].held_out_accuracy:
            say(f"{name}: {score['macro']:.1f}% macro on {len(validation)} validation clips.")
        elif validate:
            say(f"{name}: not validated, as no class has {LEAST_SOURCES} separate recordings.")
        return self._offer_clips(run, clips, cache, name)


def _unchanged(run: Run, writer: Writer | None) -> Trained:
    say("There is nothing new to learn.")
    is_unsaved = writer and not RUN_FORMAT.holds(writer.folder)
    return Trained(save_run(run, writer) if writer and is_unsaved else run, [], [])


def train(
    dataset: Dataset,
    folder: Path,
    choices: Choices,
    start_from: Path | None = None,
    embedder: Embedder = float_embedder,
    force: bool = False,
) -> Trained:
    """The run is saved after each domain. Without `force`, conflicts stop it."""
    with process_group(), ExitStack() as stack:
        writer: Writer | None = None  # only the first process has one

        def begin() -> Run:
            nonlocal writer
            writer = stack.enter_context(writing(RUN_FORMAT, folder))
            return _open(folder, start_from, choices)

        run = broadcast(begin)
        for network in run.backbones.values():
            frozen(network)  # it may have come from another process's device
        changed, groups = list(_changes(run, dataset)), _new_domains(run, dataset)
        run = _as_pretrained(run, [clip for clips in groups for clip in clips])
        if not run.classes:
            groups = _a_class_first(groups)
        elif not (groups or changed):
            return _unchanged(run, writer)
        groups = [*(change.clips for change in changed), *groups]
        classes = list(accumulate(groups, extend_classes, initial=run.classes))
        for clips, known in zip(groups, classes, strict=False):
            say("\n".join(describe_classes(clips, known)))
        caches = read_clips(groups, classes[-1], run.front_end, writer.scratch if writer else None)
        session = _Session(run, writer, embedder, force)
        for at, (clips, cache, known) in enumerate(zip(groups, caches, classes[1:], strict=True)):
            if at < len(changed):
                is_saved = session.correct(changed[at], cache, known)
            else:
                is_saved = session.add(clips, cache, known, not dataset.has_test_split)
            if not is_saved:
                break
    return session.result


def bring_back(
    taught: TaughtExamples, folder: Path, choices: Choices, start_from: Path | None, force: bool
) -> Trained:
    """Learn what a model was taught, as more of the run's newest domain."""
    with writing(RUN_FORMAT, folder) as writer:
        run = _open(folder, start_from, choices)
        if run.networks_fingerprint() != taught.networks:
            raise FoilError(
                "The model has other networks than the run, so its examples are of no use there. "
                "`train` the run on the clips themselves."
            )
        if not (clips := unlearned(run, taught)):
            return _unchanged(run, writer)
        if run.head_kind == "linear":
            if not run.method.frozen:
                raise FoilError("This run has a network's own classes, and cannot take examples.")
            run = run.without_classes()
        newest = run.domains[-1]
        grown, examples = add_taught(run, taught, newest.name if run.classes else TAUGHT_DOMAIN)
        names = [f"taught clip {clip.number + 1}, of {clip.folder}" for clip in clips]
        session = _Session(run, writer, float_embedder, force)
        alone = examples.subset(examples.labels[:, 1] == NOTHING)
        session.offer(grown, alone, names, f"{len(clips)} clips that a model was taught")
    return session.result
