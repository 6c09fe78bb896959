from pathlib import Path

import click

from foil_edge.cli import options, summary


@click.command("import")
@click.argument("checkpoint", type=options.EXISTING_FILE)
@options.run
@click.option("--domain", help="The baseline's batch norms: D1 (the default), D2 or D3.")
@click.option(
    "--classes", type=options.EXISTING_FILE, help="Class names, one a line, or AudioSet's table."
)
@options.as_json
def command(
    checkpoint: Path, run: Path, domain: str | None, classes: Path | None, as_json: bool
) -> None:
    """Start a run from a PANNs CNN14, a DCASE 2026 Task 7 baseline or an EfficientAT MobileNet."""
    from foil_edge.training.checkpoints import read_checkpoint
    from foil_edge.training.pretrained import first_run
    from foil_edge.training.run_io import creating_run, save_run
    from foil_edge_export.frozen_base import prepared

    with creating_run(run) as writer:
        first = first_run(read_checkpoint(checkpoint, domain), domain, classes)
        result = save_run(prepared(first), writer)
    summary.print_run(run, result, as_json)
