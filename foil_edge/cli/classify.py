from pathlib import Path

import click

from foil_edge.cli import folders, options


@click.command("classify")
@click.argument("files", nargs=-1, required=True, type=click.Path(path_type=Path))
@options.run_or_model
@click.option(
    "--submission",
    type=click.Path(dir_okay=False, path_type=Path),
    help="Also write a DCASE submission file.",
)
@options.as_json
def command(
    files: tuple[Path, ...],
    run: Path | None,
    model: Path | None,
    backend: str | None,
    threads: int,
    submission: Path | None,
    as_json: bool,
) -> None:
    """Name the sound in each audio file, or in each one under a folder."""
    from foil_edge.console import printable, say, show
    from foil_edge.data.folders import audio_files
    from foil_edge.data.submission import Submission
    from foil_edge.errors import FoilError
    from foil_edge.runtime.clips import classify_file

    paths = [path for each in files for path in (audio_files(each) if each.is_dir() else [each])]
    sheet = Submission(submission, paths) if submission else None
    scorer, failures = folders.scorer(run, model, backend, threads), 0
    for path in paths:
        try:
            label, likeliest, scores = classify_file(scorer, path)
        except FoilError as error:
            say(f"Error: {error}")
            failures += 1
            continue
        if sheet:
            sheet.add(path, likeliest)  # the challenge has no background
        if as_json:
            options.print_json({"file": str(path), "label": label, "scores": scores})
        else:
            show(f"{printable(str(path))}\t{label}\t{scores.get(label, 0):.2f}")
    if sheet:
        sheet.write()
    if failures:
        raise FoilError(f"{failures} of {len(paths)} files could not be classified.")
