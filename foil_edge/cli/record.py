"""`foil-edge record`."""

from pathlib import Path
from typing import Any

import click

from foil_edge.cli import options, source_options


@click.command("record", cls=source_options.SourceCommand)
@click.argument("folder", metavar="DIR", type=options.FOLDER)
@click.argument("label", metavar="CLASS")
@click.option("--seconds", type=click.FloatRange(0.1, 600), default=4.0, help="Each clip's length.")
@click.option("--count", type=click.IntRange(1), default=1, help="How many clips, back to back.")
@source_options.source
@options.as_json
def command(folder: Path, label: str, seconds: float, count: int, as_json: bool, **_: Any) -> None:
    """Record clips of one class into DIR/CLASS, for `train`."""
    from contextlib import closing
    from itertools import islice

    from foil_edge.appliance.recording import record
    from foil_edge.appliance.stopping import until_signalled
    from foil_edge.errors import FoilError

    if not seconds > 0:
        raise click.UsageError("--seconds must be a number.")
    sources = source_options.given_sources(click.get_current_context())
    if len(sources) > 1:
        raise click.UsageError("`record` takes one source: one --device or one --input.")
    saved, source = 0, sources[0][1]
    with closing(until_signalled(source.items())) as items:
        for path in islice(record(items, folder, label, seconds), count):
            saved += 1
            if as_json:
                options.print_json({"file": str(path), "label": label, "seconds": seconds})
            else:
                click.echo(f"{saved} of {count}: {path}")
    if saved < count:
        raise FoilError(f"Recording ended after {saved} of {count} clips.")
