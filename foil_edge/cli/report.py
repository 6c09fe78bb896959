from pathlib import Path

import click

from foil_edge.cli import folders, options
from foil_edge.console import show


@click.command("report")
@click.argument("data", type=options.EXISTING, required=False)
@options.run
@click.option(
    "--model", type=options.FOLDER, help="The run's model.  [default: foil-model, if there is one]"
)
@click.option(
    "--out",
    type=click.Path(dir_okay=False, path_type=Path),
    default="foil-report.html",
    help="The page to write.",
)
@click.option(
    "--events",
    type=options.EXISTING_FILE,
    help="DATA is one long recording, and this is the table of its events.",
)
def command(
    data: Path | None, run: Path, model: Path | None, out: Path, events: Path | None
) -> None:
    """Write one HTML page about a run and its model, scored on DATA's test clips if given."""
    from foil_edge.data.layouts import read_dataset
    from foil_edge.report.page import write_report
    from foil_edge.runtime.manifest import MODEL_FORMAT
    from foil_edge.runtime.model import Model

    if not model and MODEL_FORMAT.holds(options.DEFAULT_MODEL):
        model = options.DEFAULT_MODEL
    if events and not data:
        raise click.UsageError("--events needs DATA: the recording that it describes.")
    dataset = read_dataset(data) if data and not events else None
    recording = (data, events) if data and events else None
    loaded = Model(folders.model_folder(model)) if model else None
    write_report(folders.or_base(run, "run"), loaded, dataset, out, recording)
    show(f"Wrote {out}.")
