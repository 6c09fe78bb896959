from pathlib import Path
from typing import Any

import click

from foil_edge.cli import data_options, folders, options, summary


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
@data_options.labels
@summary.force
@options.as_json
def command(
    data: Path,
    run: Path,
    config: Path | None,
    domain: str | None,
    start: str | None,
    labels: Path | None,
    complete: bool,
    test_fold: str | None,
    force: bool,
    as_json: bool,
    **flags: Any,
) -> None:
    """Learn the domains and the clips in DATA that the run does not know yet.

    If DATA is a model, learn what it was taught.
    """
    from foil_edge.data.layouts import read_dataset
    from foil_edge.runtime.manifest import MODEL_FORMAT
    from foil_edge.teaching.carrying import taught_examples
    from foil_edge.training.run_io import RUN_FORMAT
    from foil_edge.training.settings import read_choices
    from foil_edge.training.train import bring_back, train
    from foil_edge_export.frozen_base import int8_embedder

    dataset = None
    if not MODEL_FORMAT.holds(data):
        dataset = read_dataset(data, domain, labels=labels, complete=complete, test_fold=test_fold)
    choices = read_choices(config, **flags)
    start_from = folders.start_folder(start, choices.has_method or RUN_FORMAT.holds(run))
    if dataset:
        result = train(dataset, run, choices, start_from, int8_embedder, force)
    else:
        result = bring_back(taught_examples(data), run, choices, start_from, force)
    summary.print_run(run, result.run, as_json, result.effects, result.conflicts)
    if result.conflicts:
        raise summary.Stopped(result.conflicts)
