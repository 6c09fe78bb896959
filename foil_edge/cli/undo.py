from pathlib import Path

import click

from foil_edge.cli import folders, options
from foil_edge.console import show


@click.command("undo")
@folders.run_or_model
@options.as_json
def command(run: Path | None, model: Path | None, as_json: bool) -> None:
    """Take back the last `train`, `teach` or edit of classes. `info` lists the steps."""
    from foil_edge.storage.writing import undo

    folder, form = folders.to_change(run, model)
    step, left = undo(form, folder)
    if as_json:
        return options.print_json(
            {"folder": str(folder), "undone": step.action, "steps_left": left}
        )
    show(f"{folder} is as it was before this step: {step.action}. Steps left to undo: {left}.")
