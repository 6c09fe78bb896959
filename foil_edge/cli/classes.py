from pathlib import Path

import click

from foil_edge.cli import folders, options
from foil_edge.console import printable, say


@click.command("classes")
@click.argument("words", nargs=-1, metavar="[rename OLD NEW | remove NAME...]")
@folders.run_or_model
@options.as_json
def command(words: tuple[str, ...], run: Path | None, model: Path | None, as_json: bool) -> None:
    """List, rename or remove classes. Renaming one as another merges the two."""
    match words:
        case ():
            edit: tuple[list[str], str | None] | None = None
        case ("rename", old, new):
            edit = [old], new
        case ("remove", *names) if names:
            edit = names, None
        case _:
            raise click.UsageError("Give `rename OLD NEW`, `remove NAME...`, or nothing.")
    folder, form = folders.to_change(run, model, ask=bool(edit))
    if edit:
        action = f"classes {' '.join(words)}"
        if form.noun == "run":
            from foil_edge.training.editing import edit_run

            edit_run(folder, *edit, action)
        else:
            from foil_edge.teaching.editing import edit_model

            folder = edit_model(folder, *edit, action)
        say(f"{folder} has changed. To take that back: foil-edge undo --{form.noun} {folder}")
    classes = form.read(folder).classes
    if as_json:
        return options.print_json({"kind": form.noun, "folder": str(folder), "classes": classes})
    click.echo("\n".join(map(printable, classes)))
