"""The effect of teaching on each class. A model has no validation clips, so stand-ins serve."""

from dataclasses import replace

import numpy as np

from foil_edge.runtime.taught import TaughtLayer
from foil_edge.teaching.taught_model import TaughtModel
from foil_edge.training.head.effect import (
    Conflict,
    Effect,
    Figures,
    conflicts,
    false_clips,
    false_events_per_hour,
    found_percent,
)
from foil_edge.training.head.examples import Examples
from foil_edge.training.head.windows import unmixed

MOST_LOST_POINTS = 15  # less than for a run, as stand-ins understate the loss
STAND_INS, MOST_STAND_INS = 150, 1200  # of a class, and in all
MOST_LISTED = 30  # of more classes than this, only those that teaching has touched are measured


def compare(
    model: TaughtModel, before: TaughtLayer, old: Examples, new: Examples, paths: dict[int, str]
) -> tuple[list[Effect], list[Conflict]]:
    """`old` was taught earlier. `new` has the plain windows of the clips at `paths`, by number."""
    after, fitter, sources = model.on_top(), model.fitter, model.sources
    touched = {*model.taught.detected, *model.taught.vetoed}
    labels = {n: at for at, n in enumerate(sources) if len(sources) <= MOST_LISTED or n in touched}
    count = min(STAND_INS, max(20, MOST_STAND_INS // max(1, len(labels))))
    drawn = [fitter.stand_ins(sources[name], count, seed=1) for name in labels]
    imagined = np.concatenate([fitter.negatives, *drawn])
    given = np.repeat([-1, *labels.values()], [len(fitter.negatives), *map(len, drawn)])
    bare = [unmixed(imagined[:, :0], given), *(_bare(each) for each in (old, new))]
    examples, earlier = Examples.concatenate(bare), Examples.concatenate(bare[:2])
    inputs = fitter.imagined(imagined), fitter.heard(old), fitter.heard(new)

    def measured(layer: TaughtLayer) -> dict[str, tuple[Figures, float | None, list[int]]]:
        margins, results = np.concatenate([layer.margins(*each) for each in inputs]), {}
        for name, own in zip(layer.head.classes, margins.T, strict=True):
            if (label := labels.get(name)) is not None:
                wrong = false_clips(new, label, own[len(earlier) :])
                rate = false_events_per_hour(examples, own, model.manifest.window_s)
                figures = Figures(found_percent(examples, label, own), rate, len(wrong))
                results[name] = figures, found_percent(earlier, label, own[: len(earlier)]), wrong
        return results

    was, now = measured(before), measured(after)
    effects = [Effect(name, was[name][0] if name in was else None, now[name][0]) for name in now]
    found = ((name, was[name][1], now[name][1]) for name in was)
    return effects, conflicts(
        found, lambda name: [paths[number] for number in was[name][2]], MOST_LOST_POINTS
    )


def _bare(examples: Examples) -> Examples:
    return replace(examples, embeddings=examples.embeddings[:, :0])
