"""`teach`: learn the clips that are new or have moved, unless an old class would lose much."""

import os
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

import msgspec
import numpy as np

from foil_edge.audio.frontend import Floats
from foil_edge.data.dataset import BACKGROUND, Clip
from foil_edge.data.labels import match_name
from foil_edge.data.layouts import read_dataset
from foil_edge.data.saved_clips import read_note
from foil_edge.errors import FoilError
from foil_edge.runtime.manifest import DEFAULT_MODEL, MODEL_FORMAT
from foil_edge.runtime.model import Model
from foil_edge.runtime.taught import TaughtLayer
from foil_edge.starter import STARTER_MODEL
from foil_edge.storage.files import checked, files_in
from foil_edge.storage.home import base_folder
from foil_edge.storage.writing import Writer, writing
from foil_edge.teaching.measuring import compare
from foil_edge.teaching.taught_model import TaughtModel
from foil_edge.training.data.known_clips import Changes, KnownClip, changes, keep_all, records
from foil_edge.training.data.loading import extend_classes, read_clips
from foil_edge.training.head.effect import Conflict, Effect
from foil_edge.training.head.examples import (
    LEAST_WINDOWS_A_CLASS,
    NOTHING,
    Examples,
    domain_examples,
)
from foil_edge.training.head.windows import plain_windows

MIXTURES = 150  # for each new class, or else for all; more, from over a dozen clips a class


class Outcome(msgspec.Struct, frozen=True):
    model: str
    saved: bool
    new_clips: int
    moved_clips: int
    known_clips: int
    classes: list[str]
    effects: list[Effect] = []
    conflicts: list[Conflict] = []
    remarks: list[str] = []


@contextmanager
def changing(folder: Path) -> Iterator[tuple[TaughtModel, Writer]]:
    """The base and the starter stay as they are: a copy in `foil-model` changes in their place."""
    manifest, target = MODEL_FORMAT.read(folder), folder
    if folder.resolve() in {
        each.resolve() for each in (STARTER_MODEL, base_folder("model")) if each
    }:
        target = DEFAULT_MODEL
    with writing(MODEL_FORMAT, target) as writer:
        if not MODEL_FORMAT.holds(target):
            model = TaughtModel(folder, manifest)
            for file in files_in(manifest):
                stem, _, suffix = file.name.split(".")
                writer.add(stem, suffix, checked(folder, file).read_bytes())
            writer.earlier, model.folder = MODEL_FORMAT.encode(manifest), target
        else:
            model = TaughtModel(target, MODEL_FORMAT.read(target))
            if target != folder and model.manifest.run_fingerprint != manifest.run_fingerprint:
                raise FoilError(
                    f"This would be taught as a copy in {target}, which holds another model. "
                    "Move that away, or leave out --model to teach it."
                )
        yield model, writer


def _embedded(
    model: TaughtModel,
    clips: Sequence[Clip],
    classes: list[str],
    added: int,
    first: int,
    scratch: Path,
) -> tuple[Examples, Examples]:
    """The clips' plain windows, and those with their mixtures. `added` classes are new."""
    networks = Model(model.folder, manifest=msgspec.structs.replace(model.manifest, taught=None))
    front_end, rng = networks.front_end, np.random.default_rng(first)
    (cache,) = read_clips([clips], classes, front_end, scratch)

    def embed(windows: Floats) -> Floats:
        return np.stack([np.concatenate(networks.embed(window)) for window in windows])

    frames = front_end.window_frames(networks.window_s)
    windows = plain_windows(cache, frames, embed, first)
    if not (sounds := cache.sounds):
        return windows, windows
    covers = model.kit.covers.cache(front_end)
    effort = MIXTURES * max(1, added) / (LEAST_WINDOWS_A_CLASS * len(set(sounds.labels)))
    mixtures = domain_examples(sounds, [], covers, frames, embed, rng, 0, effort)
    numbers = np.append(first + np.flatnonzero(cache.labels != NOTHING), NOTHING).astype(np.int32)
    mixtures = replace(mixtures, clips=numbers[mixtures.clips])
    return windows, Examples.concatenate([windows, mixtures])


def _peaks(model: TaughtModel, layer: TaughtLayer, windows: Examples) -> list[dict[str, float]]:
    """For each clip, how far over their thresholds the classes that it raises are."""
    margins = layer.margins(*model.fitter.heard(windows))
    starts = np.unique(windows.clips[:, 0], return_index=True)[1]
    return [
        {layer.head.classes[label]: peaks[label] for label in np.flatnonzero(peaks >= 0)}
        for peaks in np.maximum.reduceat(margins, starts)
    ]


def _with_mistake(
    record: KnownClip, clip: Clip, raised: dict[str, float], classes: list[str], was: str | None
) -> KnownClip:
    """A clip of one class corrects another if the user moved it from there, or if it beats a
    class that the model knows. So a new class leaves the others alone.
    """
    note = read_note(clip.path)
    mistake = was or (note and match_name(note.label, classes))
    if not mistake and raised and record.label in classes:
        mistake = max(raised, key=raised.__getitem__)
    is_mistake = mistake not in (record.label, BACKGROUND) and record.label != BACKGROUND
    return msgspec.structs.replace(record, mistaken_for=mistake) if is_mistake else record


def _remarks(new: list[KnownClip], raised: list[dict[str, float]], old: list[str]) -> list[str]:
    """A new class that sounds like an old one may be a misspelt folder."""
    counts = Counter(clip.label for clip in new if clip.label not in (*old, BACKGROUND))
    alike = Counter((c.label, n) for c, names in zip(new, raised, strict=True) for n in names)
    return [
        f"{count} of the {counts[label]} clips of the new class {label} also raise {other}. "
        "If the two are one class, `foil-edge classes rename` merges them."
        for (label, other), count in alike.items()
        if 0 < counts[label] < 2 * count
    ]


def _learn(
    model: TaughtModel, change: Changes, scratch: Path
) -> tuple[Examples, list[Effect], list[Conflict], list[str]]:
    before, old = model.on_top(), list(model.sources)
    first = max((clip.number for clip in model.clips), default=-1) + 1
    new = records(change.clips, change.keys, extend_classes(old, change.clips), first)
    kept = [clip for clip in model.clips if clip not in change.outdated]
    model.clips = [*kept, *new]
    taught = model.detecting(model.taught.renamed)
    classes = list(taught.sources(model.manifest.head))

    windows, examples = _embedded(
        model, change.clips, classes, len(classes) - len(old), first, scratch
    )
    raised, was = _peaks(model, before, windows), {c.key: c.label for c in change.outdated}
    new = [
        _with_mistake(record, clip, names, old, was.get(record.key))
        for record, clip, names in zip(new, change.clips, raised, strict=True)
    ]
    model.clips = kept
    recalled = model.recalled(classes)
    model.clips = [*kept, *new]
    stale = {clip.label for clip in (*new, *change.outdated) if clip.label}
    if BACKGROUND in was.values():  # which classes it vetoed is not on record
        stale.update(model.taught.vetoed)
    model.refit(taught, Examples.concatenate([recalled, examples]), stale, len(examples))
    paths = {first + at: str(clip.path) for at, clip in enumerate(change.clips)}
    effects, conflicts = compare(model, before, recalled, windows, paths)
    return examples, effects, conflicts, _remarks(new, raised, old)


def teach(
    data: str | os.PathLike[str],
    model: str | os.PathLike[str],
    force: bool = False,
    *,
    labels: Path | None = None,
    complete: bool = False,
    test_fold: str | None = None,
) -> Outcome:
    """Learn `data/<class>/*` and `data/background/*` into the model's folder.

    With conflicts, nothing is saved unless `force` is true.
    """
    dataset = read_dataset(Path(data), labels=labels, complete=complete, test_fold=test_fold)
    clips = dataset.select(split="train")
    with changing(Path(model)) as (taught, writer):
        change = changes(clips, taught.clips)
        moved = len({clip.key for clip in change.outdated} & set(change.keys))
        counts = len(change.clips) - moved, moved, len(clips) - len(change.clips)
        if not change.clips:
            keep_all(clips)
            return Outcome(str(writer.folder), False, *counts, list(taught.sources))
        examples, effects, conflicts, remarks = _learn(taught, change, writer.scratch)
        if saved := force or not conflicts:
            keep_all(clips)
            names = ", ".join(dict.fromkeys(clip.label for clip in change.clips))
            action = f"teach: {len(change.clips)} clips of {names}"
            writer.publish(taught.saved(writer, examples), action)
        classes = list(taught.sources)
        return Outcome(str(writer.folder), saved, *counts, classes, effects, conflicts, remarks)
