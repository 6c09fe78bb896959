from pathlib import Path
from typing import Any

import click

from foil_edge.cli import folders, options


@click.command("study")
@click.argument("data", type=options.EXISTING)
@click.option("--out", type=options.FOLDER, default="foil-study", help="The folder to write.")
@options.settings
@click.option("--seeds", type=click.IntRange(1, 100), default=3, help="How many, from --seed on.")
@click.option("--only", multiple=True, help="Just this system or baseline. Can be repeated.")
@click.option("--jobs", type=click.IntRange(1, 256), default=1, help="Trials to run side by side.")
@click.option(
    "--from", "start", type=options.FOLDER, help="`base` or an imported run: the first expert."
)
@options.as_json
def command(
    data: Path,
    out: Path,
    config: Path | None,
    seeds: int,
    only: tuple[str, ...],
    jobs: int,
    start: Path | None,
    as_json: bool,
    **flags: Any,
) -> None:
    """Run the paper's systems and ablations, and the baselines, on DATA."""
    from foil_edge.data.layouts import read_dataset
    from foil_edge.study.runner import run_study
    from foil_edge.training.settings import read_choices

    trials = run_study(
        read_dataset(data),
        out,
        read_choices(config, **flags),
        seeds,
        only,
        jobs,
        start and folders.or_base(start, "run"),
    )
    if as_json:
        options.print_json({"trials": trials})
    else:
        click.echo((out / "study.md").read_text("utf-8"), nl=False)
