from pathlib import Path

import click

from foil_edge.cli import options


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
    """Start a run from a PANNs CNN14 or a DCASE 2026 Task 7 baseline."""
    from foil_edge.training.pretrained import import_checkpoint

    options.print_run(run, import_checkpoint(checkpoint, run, domain, classes), as_json)
