"""Carrying what a model was taught over to a later export, or back into a run."""

from collections.abc import Collection
from dataclasses import replace
from pathlib import Path

import msgspec
import numpy as np

from foil_edge.console import say
from foil_edge.data.labels import match_name
from foil_edge.errors import FoilError
from foil_edge.runtime.manifest import MODEL_FORMAT, Manifest
from foil_edge.runtime.taught import Taught
from foil_edge.storage.writing import Writer
from foil_edge.teaching.taught_model import TaughtModel
from foil_edge.training.data.known_clips import KnownClip, TaughtExamples, read_known, renamed
from foil_edge.training.head.examples import Examples

Learned = Collection[tuple[str, str]]  # the key and the folder of each clip that a run knows


def _unlearned(folder: Path, taught: Taught, learned: Learned) -> list[KnownClip]:
    clips = read_known(folder, taught.clips)
    return [clip for clip in clips if clip.label and (clip.key, clip.folder) not in learned]


def check_carried(folder: Path, networks: str | None, learned: Learned) -> None:
    """Refuse an export whose networks cannot use the examples that were taught in `folder`."""
    old = MODEL_FORMAT.read(folder) if MODEL_FORMAT.holds(folder) else None
    if not (old and old.taught and old.kit) or old.kit.networks == networks:
        return
    if clips := _unlearned(folder, old.taught, learned):
        labels = ", ".join(dict.fromkeys(clip.label or "" for clip in clips))
        raise FoilError(
            f"{folder} was taught {len(clips)} clips of {labels}, and this run has other networks, "
            "which cannot use them. `train` the run on those clips first. Or add --force, which "
            "sets the examples aside in the folder, and then `teach` the clips again."
        )


def carried_over(writer: Writer, new: Manifest, learned: Learned) -> Manifest:
    """`new`, refitted with what the model that it replaces was taught and its run has not learned.

    Examples of other networks are set aside, for an export that has those networks again.
    """
    if not MODEL_FORMAT.holds(writer.folder):
        return new
    old = MODEL_FORMAT.read(writer.folder)
    aside = old.set_aside | ({old.kit.networks: old.taught} if old.kit and old.taught else {})
    taught = aside.pop(new.kit.networks, None) if new.kit else None
    if old.taught and taught is not old.taught:
        say(f"The networks have changed, so what {writer.folder} was taught is set aside in it.")
        taught = msgspec.structs.replace(taught or Taught(), renamed=old.taught.renamed)
    new = msgspec.structs.replace(new, set_aside=aside)
    if not (taught and new.kit):
        return new
    model = TaughtModel(writer.folder, new)
    model.files, model.clips = list(taught.examples), read_known(writer.folder, taught.clips)
    names = taught.renamed
    if all(names.get(name, name) is None for name in new.head.classes):
        names = {}
    classes = list(Taught(names).sources(new.head))
    labels = {name for c in model.clips for name in (c.label, c.mistaken_for) if name}
    model.clips = renamed(model.clips, {n: match_name(n, classes) or n for n in labels})
    # These stay stored, in case a later export's run lacks them.
    model.clips = [
        msgspec.structs.replace(clip, in_run=(clip.key, clip.folder) in learned)
        for clip in model.clips
    ]
    taught = model.detecting(names)
    classes = list(taught.sources(new.head))
    model.refit(taught, model.recalled(classes), classes)
    if model.counted:
        say(f"The {len(model.counted)} clips that {writer.folder} was taught are kept.")
    return model.saved(writer)


def taught_examples(folder: Path) -> TaughtExamples:
    """All that a model was taught, as a run stores it."""
    manifest = MODEL_FORMAT.read(folder)
    model = TaughtModel(folder, manifest)
    model.clips = [msgspec.structs.replace(clip, in_run=False) for clip in model.clips]
    if not (model.counted and manifest.kit):
        raise FoilError(f"{folder} is a model that has been taught no clips.")
    classes = model.detecting({}).detected
    parts = [
        replace(each, embeddings=model.fitter.joined(each.embeddings).astype(np.float16))
        for each in model.stored(classes)
    ]
    return TaughtExamples(
        manifest.kit.networks, classes, model.counted, Examples.concatenate(parts)
    )
