from pathlib import Path

import click

from foil_edge.cli import folders, options
from foil_edge.console import show


@click.command("distill")
@click.argument("data", type=options.EXISTING, required=False)
@options.run
@click.option("--out", type=options.FOLDER, required=True, help="The student's folder: a new run.")
@click.option("--unlabelled", type=options.EXISTING_FOLDER, help="Any other audio to learn from.")
@click.option(
    "--width", type=click.IntRange(1, 128), help="The student's channels.  [default: the teacher's]"
)
@click.option(
    "--budget-ms",
    type=click.FloatRange(0, min_open=True),
    help="Take the widest student whose step fits this, on this machine.",
)
@options.as_json
def command(
    data: Path | None,
    run: Path,
    out: Path,
    unlabelled: Path | None,
    width: int | None,
    budget_ms: float | None,
    as_json: bool,
) -> None:
    """Fold a run's experts into one network. Of DATA, only the newest domain is read."""
    from foil_edge.data.layouts import read_dataset
    from foil_edge.training.distill import distill
    from foil_edge.training.run_io import load_run
    from foil_edge_export.frozen_base import int8_embedder

    if width and budget_ms:
        raise click.UsageError("Give --width or --budget-ms, not both.")
    teacher = load_run(folders.or_base(run, "run"))
    primary = teacher.primary().dimensions
    is_cnn14 = primary.architecture == "cnn14"
    own_width = int(primary.width) if is_cnn14 else teacher.settings.sizes.width
    if budget_ms:
        from foil_edge_export.budget import width_within

        width = width_within(budget_ms, own_width, teacher.window_s)
    dataset = read_dataset(data) if data else None
    result = distill(teacher, out, dataset, unlabelled, width or own_width, int8_embedder)
    if as_json:
        return options.print_json(result)
    show(f"{out}: one network of width {result.width}.")
    if result.windows:
        show(
            f"It picks the teacher's class on {result.agreement_percent:.1f}% of {result.windows} "
            "windows of sounds that it did not train on."
        )
