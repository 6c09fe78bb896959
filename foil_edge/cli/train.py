from pathlib import Path
from typing import Any

import click

from foil_edge.cli import options


@click.command("train")
@click.argument("data", type=options.EXISTING)
@options.run
@options.settings
@click.option("--recipe", help="The method: sketch (the default), foil as published, or a variant.")
@click.option("--domain", help="The name of DATA's one domain, or the one of several to learn.")
@click.option("--from", "start", metavar="RUN", help="Go on from a copy of `starter` or of a run.")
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
    from foil_edge.starter import STARTER_RUN
    from foil_edge.training.settings import read_choices
    from foil_edge.training.train import train

    start_from = STARTER_RUN if start == "starter" else Path(start) if start else None
    result = train(read_dataset(data, domain), run, read_choices(config, **flags), start_from)
    options.print_run(run, result, as_json)
