"""What `train` and `import` print of the run that they have written."""

import math
from pathlib import Path
from typing import TYPE_CHECKING

from foil_edge.cli.options import figure, print_json, print_table
from foil_edge.console import show

if TYPE_CHECKING:
    from foil_edge.training.run import Run

MOST_CLASSES = 60  # beyond this, only those that are found least often are listed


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


def print_run(folder: Path, run: "Run", as_json: bool) -> None:
    from foil_edge.training.distributed import is_first

    if not is_first():
        return
    expected = _expected(run)
    if as_json:
        about = {"run": str(folder), "classes": run.classes, "domains": run.domains}
        return print_json(about | {"networks": list(run.networks), "expected": expected})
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
    domains = ", ".join(domain.name for domain in run.domains)
    start = f" From {run.started_from}." if run.started_from else ""
    show(
        f"{folder}: classes {len(run.classes)}, networks {len(run.networks)}, "
        f"domains {domains}.{start}"
    )
