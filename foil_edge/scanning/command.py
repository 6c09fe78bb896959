"""The work of the command: progress, the tables, and what it tells the user."""

import sys
from collections.abc import Sequence
from contextlib import closing
from functools import partial
from pathlib import Path

import click
from rich.console import Console
from rich.progress import Progress

from foil_edge.appliance.lines import clock
from foil_edge.console import say
from foil_edge.errors import FoilError
from foil_edge.runtime.model import Model
from foil_edge.scanning.journal import Journal
from foil_edge.scanning.recording import Job, Scanned
from foil_edge.scanning.scanner import Scanner, recordings_in, size_of
from foil_edge.scanning.tables import Destination, Table


def _recordings(paths: Sequence[Path], clips: Path | None) -> list[Path]:
    """Without the clips that an earlier scan saved among them."""
    files = recordings_in(paths)
    if clips and (folder := clips.resolve()).exists():
        files = [file for file in files if not file.resolve().is_relative_to(folder)]
        if not files:
            raise FoilError("--save-clips needs a folder of its own, apart from the recordings.")
    return files


def scan_to_tables(
    paths: Sequence[Path],
    model: Model,
    job: Job,
    jobs: int | None,
    out: Path | None,
    form: str,
    printed: str | None,
) -> None:
    """`form` is that of `out`, and `printed` that of standard output, if anything goes there."""
    files = _recordings(paths, job.clips)
    if printed == "audacity" and len(files) > 1:
        raise FoilError("Audacity's labels are for one recording. Give a folder with --out.")
    # Rich would send the table to the bar's stream, which is right only if both are the terminal.
    bar = Progress(console=Console(stderr=True), redirect_stdout=sys.stdout.isatty())
    advance = partial(bar.advance, bar.add_task("scanning", total=sum(map(size_of, files))))
    job.rules.limits(model.head)  # refuses bad rules before anything is written
    destination = Destination(out, form, files) if out else None
    journal = Journal(destination.journal, model, job) if destination else None
    if journal and (done := sum(f.is_file() and bool(journal.get(journal.key(f))) for f in files)):
        say(f"Resuming: {done:,} of {len(files):,} files are done.")
    table, results = Table(printed) if printed else None, list[Scanned]()
    if table:
        click.echo(table.header, nl=False)
    with bar, closing(Scanner(model, job, jobs, journal, advance).results(files)) as outcomes:
        for outcome in outcomes:
            if isinstance(outcome, FoilError):
                say(f"Error: {outcome}")
                continue
            results.append(outcome)
            if table:
                print(table.lines(outcome), end="", flush=True)
    if destination and results:
        destination.write(results)
    events, seconds = sum(len(r.events) for r in results), sum(r.duration_s for r in results)
    say(f"{events:,} event(s) in {len(results):,} file(s), which last {clock(seconds)}.")
    failures = len(files) - len(results)
    if journal and not (failures and results):  # otherwise, the next scan tries only the failures
        journal.remove()
    if failures:
        raise FoilError(f"{failures:,} of {len(files):,} files could not be scanned.")
