"""`classes rename` and `classes remove`, for a model."""

from collections.abc import Sequence
from pathlib import Path

import msgspec

from foil_edge.teaching.learning import changing
from foil_edge.training.data.known_clips import class_edits, renamed


def edit_model(folder: Path, old: Sequence[str], new: str | None, action: str) -> Path:
    """Rename or merge the classes `old` as `new`, or remove them. Return the folder written."""
    with changing(folder) as (model, writer):
        before, classes = model.taught, list(model.sources)
        edits = class_edits(classes, old, new)
        names = dict(before.renamed)  # it may have classes that a later export brings back
        for name in model.manifest.head.classes:
            if (now := names.get(name, name)) in edits:
                names[name] = edits[now]
        model.clips = renamed(model.clips, edits)
        taught = model.detecting(names)
        # The rows of a removed class keep their name, and are left out by the fit.
        model.taught = msgspec.structs.replace(
            before,
            detected=[edits.get(name) or name for name in before.detected],
            vetoed=[edits.get(name) or name for name in before.vetoed],
        )
        merged = [name for name in set(edits.values()) if name in classes and name not in edits]
        examples = model.recalled(list(taught.sources(model.manifest.head)))
        model.refit(taught, examples, merged)
        writer.publish(model.saved(writer), action)
        return writer.folder
