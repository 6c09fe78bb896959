"""What `train`, `import` and `teach` print of what they have done."""

import math
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import click

from foil_edge.cli.options import figure, print_json, print_table
from foil_edge.console import printable, show

if TYPE_CHECKING:
    from foil_edge.training.head.effect import Conflict, Effect, Figures
    from foil_edge.training.run import Run

MOST_CLASSES = 60  # beyond this, only those that are found least often are listed
MOST_CONFLICTING = 20

force = click.option("--force", is_flag=True, help="Learn even if an old class would lose much.")


class Stopped(click.ClickException):
    exit_code = 3

    def __init__(self, conflicts: Sequence["Conflict"]) -> None:
        lines = []
        for each in conflicts:
            lines.append(
                f"{each.label} could lose {each.lost_points:.0f}% of what it finds. "
                "These clips sound like it, and have another label:"
            )
            lines += [f"  {clip}" for clip in each.clips[:MOST_CONFLICTING]]
            if len(each.clips) > MOST_CONFLICTING:
                lines.append("  ... (--json lists all)")
        lines.append("They were not learned. Move or remove them, or insist with --force.")
        super().__init__("\n".join(map(printable, lines)))


def print_effects(effects: Sequence["Effect"]) -> None:
    def cells(figures: "Figures | None") -> tuple[str, str, str]:
        if figures is None:
            return "-", "-", "-"
        rate = figures.false_events_per_hour
        return figure(figures.found_percent, 0), figure(rate, 0), str(figures.false_clips)

    if effects:
        print_table(
            ["class", "windows found %", "false events / h", "false clips"],
            [
                (each.label, *map("{} -> {}".format, cells(each.before), cells(each.after)))
                for each in effects
            ],
        )


def _expected(run: "Run") -> dict[str, dict[str, float | None]]:
    if not (detectors := run.detectors):
        return {}
    figures = detectors.found_percent.tolist(), detectors.false_events_per_hour.tolist()
    return {
        name: {
            "found_percent": None if math.isnan(found) else round(found, 1),
            "false_events_per_hour": round(false, 1),
        }
        for name, found, false in zip(run.classes, *figures, strict=True)
    }


def print_run(
    folder: Path,
    run: "Run",
    as_json: bool,
    effects: Sequence["Effect"] = (),
    conflicts: Sequence["Conflict"] = (),
) -> None:
    from foil_edge.training.distributed import is_first

    if not is_first():
        return
    expected = _expected(run)
    if as_json:
        about = {"run": str(folder), "classes": run.classes, "domains": run.domains}
        about |= {"effects": effects, "conflicts": conflicts}
        return print_json(about | {"networks": list(run.networks), "expected": expected})
    print_effects(effects)
    if conflicts:
        return
    if expected:
        weakest = set(
            sorted(expected, key=lambda c: expected[c]["found_percent"] or 0)[:MOST_CLASSES]
        )
        print_table(
            ["class", "found %", "false events / h"],
            [
                (name, *map(figure, each.values()))
                for name, each in expected.items()
                if name in weakest
            ],
        )
        show("These are expected from validation clips, and from other sounds that never let up.")
        if any(each["found_percent"] is None for each in expected.values()):
            show("A class with no validation clips has no share found.")
    domains = ", ".join(domain.name for domain in run.domains)
    start = f" From {run.started_from}." if run.started_from else ""
    show(
        f"{folder}: classes {len(run.classes)}, networks {len(run.networks)}, "
        f"domains {domains}.{start}"
    )
