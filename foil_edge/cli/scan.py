"""`foil-edge scan`."""

from pathlib import Path

import click

from foil_edge.cli import folders, options


@click.command("scan")
@click.argument("paths", nargs=-1, required=True, type=click.Path(path_type=Path))
@options.model
@click.option(
    "--format",
    "form",
    type=click.Choice(["csv", "raven", "audacity", "json"], case_sensitive=False),
    help="Of the table.  [default: csv, or json if --out is named so]",
)
@click.option(
    "--out",
    type=click.Path(path_type=Path),
    help="Write the table here, and resume if stopped. For raven and audacity, it may be a folder.",
)
@click.option("--save-clips", type=options.FOLDER, help="Cut the events out into class folders.")
@click.option("--config", type=options.EXISTING_FILE, help="A TOML file of rules for events.")
@click.option(
    "--channel",
    type=click.IntRange(1, 64),
    metavar="N",
    help="Use only this channel. The first is 1.  [default: a mix]",
)
@click.option("--jobs", type=click.IntRange(1, 256), help="Cores to use.  [default: all]")
@options.backend
@options.as_json
def command(
    paths: tuple[Path, ...],
    model: Path | None,
    form: str | None,
    out: Path | None,
    save_clips: Path | None,
    config: Path | None,
    channel: int | None,
    jobs: int | None,
    backend: str | None,
    as_json: bool,
) -> None:
    """Find the events in audio files, and in all those under folders."""
    from foil_edge.runtime.model import Model
    from foil_edge.runtime.rules import Rules, read_rules
    from foil_edge.scanning.command import scan_to_tables
    from foil_edge.scanning.recording import Job

    if as_json and form not in (None, "json") and not out:
        raise click.UsageError(f"--json prints JSON, so --format {form} needs --out.")
    form = form or ("json" if out and out.suffix.lower() in (".json", ".jsonl") else "csv")
    job = Job(read_rules(config) if config else Rules(), channel, save_clips)
    printed = "json" if as_json else None if out else form
    scan_to_tables(
        paths, Model(folders.model_folder(model), backend), job, jobs, out, form, printed
    )
