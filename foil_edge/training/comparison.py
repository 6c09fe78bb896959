"""A run's classes before and after a change, on its stored examples."""

from collections.abc import Sequence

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
from foil_edge.training.head.examples import NOTHING, Examples
from foil_edge.training.run import Run

MOST_LOST_POINTS = 25


def compare(
    before: Run, after: Run, windows: Examples, names: Sequence[str]
) -> tuple[list[Effect], list[Conflict]]:
    """`windows` are of the new clips, which count from zero and have these `names`."""
    old, new = before.detectors, after.detectors
    if not (old and new and after.examples and after.negatives):
        return [], []
    examples = Examples.concatenate([after.examples, after.negatives])
    numbers = {clip.number for clip in set(after.clips) - set(before.clips)}
    is_old = ~involving(examples, list(numbers))
    is_measured = examples.validation | (examples.labels[:, 0] == NOTHING)
    for label in range(len(after.classes)):  # a class of few clips has none for validation
        own = holding(examples, label)
        is_measured |= own & ~(own & examples.validation).any()
    is_old, examples = is_old[is_measured], examples.subset(is_measured)
    earlier, figures, found, wrong = examples.subset(is_old), [], [], []
    for run, detectors in (before, old), (after, new):
        margins, heard = (detectors.logits(each.embeddings).T for each in (examples, windows))
        labels = range(len(run.classes))
        wrong.append([false_clips(windows, label, heard[label]) for label in labels])
        found.append([found_percent(earlier, label, margins[label, is_old]) for label in labels])
        figures.append(
            [
                Figures(
                    found_percent(examples, label, margins[label]),
                    false_events_per_hour(examples, margins[label], run.window_s),
                    len(wrong[-1][label]),
                )
                for label in labels
            ]
        )
    was = dict(zip(before.classes, figures[0], strict=True))
    effects = [Effect(n, was.get(n), now) for n, now in zip(after.classes, figures[1], strict=True)]
    if before.system.networks != after.system.networks:
        return effects, []  # what a new expert forgets is not the fault of any clip

    def culprits(name: str) -> list[str]:
        """A class of few clips is measured on those very clips, and loses some to any new ones.

        That is no conflict while it gains as many clips as speak against it.
        """
        label = before.classes.index(name)
        against, gained = wrong[0][label], set(windows.clips[windows.labels[:, 0] == label, 0])
        return [names[at] for at in against] if len(against) > len(gained) else []

    return effects, conflicts(zip(before.classes, *found, strict=False), culprits, MOST_LOST_POINTS)
