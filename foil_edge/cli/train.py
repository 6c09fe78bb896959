from pathlib import Path
from typing import Any

import click

from foil_edge.cli import folders, options, summary


@click.command("train")
@click.argument("data", type=options.EXISTING)
@options.run
@options.settings
@click.option(
    "--recipe",
    help="The method: frozen (with a base), sketch (without), foil as published, or a variant.",
)
@click.option("--domain", help="The name of DATA's one domain, or the one of several to learn.")
@click.option(
    "--from",
    "start",
    metavar="RUN",
    help="Go on from `base`, `starter`, `scratch` or a copy of a run.  [default: base, if pulled]",
)
@options.as_json
def command(
    data: Path,
    run: Path,
    config: Path | None,
    domain: str | None,
    start: str | None,
    as_json: bool,
    **flags: Any,
) -> None:
    """Learn the domains in DATA that the run does not know yet."""
    from foil_edge.data.layouts import read_dataset
    from foil_edge.training.run_io import RUN_FORMAT
    from foil_edge.training.settings import read_choices
    from foil_edge.training.train import train
    from foil_edge_export.frozen_base import int8_embedder

    dataset, choices = read_dataset(data, domain), read_choices(config, **flags)
    start_from = folders.start_folder(start, choices.has_method or RUN_FORMAT.holds(run))
    summary.print_run(run, train(dataset, run, choices, start_from, int8_embedder), as_json)
