"""The effect of teaching on each class. A model has no validation clips, so stand-ins serve."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from foil_edge.audio.frontend import Floats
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
    holding,
    involving,
)
from foil_edge.training.head.examples import Examples
from foil_edge.training.head.windows import unmixed

MOST_LOST_POINTS = 15  # less than for a run, as stand-ins understate the loss
STAND_INS, MOST_STAND_INS = 150, 1200  # of a class, and in all
MOST_LISTED = 30  # of more classes than this, only those that teaching has touched are measured
SURE_QUANTILE, SURE_SHARE, LEAST_SURE_CLIPS = 0.75, 0.75, 4


class _Measured(NamedTuple):
    """One class. Margins are its logits over its threshold."""

    figures: Figures
    own: Floats  # the margins of its stand-ins, and of what it was taught earlier
    new: Floats  # those of the new clips' windows
    wrong: list[int]  # the new clips with other labels that raise it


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

    def measured(layer: TaughtLayer) -> dict[str, _Measured]:
        margins, results = np.concatenate([layer.margins(*each) for each in inputs]), {}
        for name, own in zip(layer.head.classes, margins.T, strict=True):
            if (label := labels.get(name)) is not None:
                of_earlier, of_new = np.split(own, [len(earlier)])
                wrong = false_clips(new, label, of_new)
                rate = false_events_per_hour(examples, own, model.manifest.window_s)
                figures = Figures(found_percent(examples, label, own), rate, len(wrong))
                results[name] = _Measured(
                    figures, of_earlier[holding(earlier, label)], of_new, wrong
                )
        return results

    was, now = measured(before), measured(after)
    effects = [Effect(n, was[n].figures if n in was else None, now[n].figures) for n in now]
    found = ((name, *_found(was[name], now[name], new)) for name in was if len(was[name].own))
    return effects, conflicts(
        found, lambda name: [paths[number] for number in was[name].wrong], MOST_LOST_POINTS
    )


def _found(was: _Measured, now: _Measured, new: Examples) -> tuple[float, float]:
    """The share of a class's windows that pass, before and after.

    A veto is fitted against stand-ins, and can spare them all while it silences the real sound. So
    where the class is as sure of the clips that raise it as of its own best, those count instead.
    """
    is_sure = (was.new >= np.quantile(was.own, SURE_QUANTILE)) & involving(new, was.wrong)
    sure_clips = len(np.unique(new.clips[is_sure, 0]))
    are_its_own = sure_clips >= max(LEAST_SURE_CLIPS, SURE_SHARE * len(was.wrong))
    before, after = (was.new[is_sure], now.new[is_sure]) if are_its_own else (was.own, now.own)
    return float((before >= 0).mean()), float((after >= 0).mean())


def _bare(examples: Examples) -> Examples:
    return replace(examples, embeddings=examples.embeddings[:, :0])
