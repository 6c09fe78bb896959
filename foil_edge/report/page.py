"""`report`: gather what there is to show, and write the page."""

from collections import Counter
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path

import click
import jinja2

from foil_edge.console import say
from foil_edge.data.dataset import Dataset
from foil_edge.errors import FoilError
from foil_edge.report.pictures import curve_picture, pictures
from foil_edge.report.scores import score
from foil_edge.runtime.evaluation import mean_accuracy
from foil_edge.runtime.event_evaluation import score_recording
from foil_edge.runtime.latency import profile
from foil_edge.runtime.model import Model
from foil_edge.storage.durable import write_whole
from foil_edge.training.run_io import load_run

SIGNATURE = '<!doctype html>\n<html lang="en" data-generator="foil-edge report">'
MOST_CLASSES = 30  # in a confusion matrix; with more, the commonest mistakes are listed
MOST_MISTAKES = 20
TIMING_S = 1.0


@dataclass(frozen=True)
class Confusion:
    rows: dict[str, dict[str, int]]  # class -> the class chosen -> clips
    classes: list[str]  # those that occur, in the run's order

    @property
    def fits(self) -> bool:
        return len(self.classes) <= MOST_CLASSES

    @property
    def mistakes(self) -> list[tuple[tuple[str, str], int]]:
        wrong = {(a, b): n for a, row in self.rows.items() for b, n in row.items() if a != b}
        return Counter(wrong).most_common(MOST_MISTAKES)


def _confusion(rows: dict[str, dict[str, int]], classes: list[str]) -> Confusion:
    occurring = set(rows).union(*rows.values())
    return Confusion(rows, [name for name in classes if name in occurring])


def _check_destination(out: Path) -> None:
    if not out.parent.is_dir():
        raise FoilError(f"There is no folder {out.parent} to write {out.name} in.")
    if out.is_file():
        with out.open(encoding="utf-8", errors="replace") as file:
            if file.read(len(SIGNATURE)) == SIGNATURE:
                return
    if out.exists():
        raise FoilError(f"{out} exists and is not a report. Name another file with --out.")


def _name(folder: Path) -> str:
    """Without the path, as the page may be passed on."""
    return click.format_filename(folder.resolve().name)


def write_report(
    folder: Path,
    model: Model | None,
    dataset: Dataset | None,
    out: Path,
    recording: tuple[Path, Path] | None = None,
) -> None:
    """`recording` is a long one, and the table of its events."""
    _check_destination(out)
    run, absence = load_run(folder), "There is no model"
    if model and model.manifest.run_fingerprint != run.fingerprint():
        absence = f"{_name(model.folder)} is left out: it is not an export of this run as it is now"
        model = None
    if not model:
        say(f"{absence}.")
    if recording and not model:
        raise FoilError("Events are scored as `listen` would report them, which needs the model.")
    events = score_recording(model, *recording) if model and recording else None
    scores = score(run, model, dataset, out.parent) if dataset else None
    templates = jinja2.Environment(
        loader=jinja2.PackageLoader("foil_edge", "report"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    page = templates.get_template("page.html").render(
        version=version("foil-edge"),
        name=_name(folder),
        run=run,
        model=model,
        model_name=model and _name(model.folder),
        absence=absence,
        scores=scores,
        events=events,
        curve=events and curve_picture(events.curve),
        mean_accuracy=mean_accuracy,
        confusion=_confusion,
        replay=pictures(run),
        latency=model and profile(model, TIMING_S),
    )
    _check_destination(out)
    write_whole(out, f"{SIGNATURE}\n{page}\n".encode())
