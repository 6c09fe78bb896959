"""Which run or model a command uses when the user names none."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from foil_edge.cli.options import DEFAULT_MODEL, DEFAULT_RUN, FOLDER
from foil_edge.console import say
from foil_edge.errors import FoilError
from foil_edge.starter import STARTER_MODEL, STARTER_RUN
from foil_edge.storage.home import base_folder

if TYPE_CHECKING:
    from foil_edge.runtime.clips import Scorer
    from foil_edge.storage.formats import Format

_EXPORT = "foil-edge export --int8"


def _run_has_moved_on() -> bool:
    """Whether the default model is an export of the default run as it once was. Needs no torch."""
    import msgspec

    from foil_edge.runtime.manifest import MODEL_FORMAT

    try:
        run = msgspec.json.decode((DEFAULT_RUN / "run.json").read_bytes())
        model = MODEL_FORMAT.read(DEFAULT_MODEL)
        if "fingerprints" in run:
            return model.run_fingerprint in run["fingerprints"][:-1]
        return len(run["networks"]) > len(model.networks) > 1  # all that format 1 can tell
    except (OSError, msgspec.DecodeError, LookupError, TypeError):
        return False  # the run is no part of this command


def or_base(named: Path, kind: str) -> Path:
    """`base` names the base's run or model, unless there is such a folder here."""
    if str(named) != "base" or named.exists():
        return named
    if not (folder := base_folder(kind)):
        raise FoilError("There is no base yet. `foil-edge pull` fetches one.")
    return folder


def start_folder(start: str | None, has_method: bool) -> Path | None:
    """What a new run goes on from. Someone who chooses a method gets the base only by name."""
    if start == "starter":
        return STARTER_RUN
    if start == "scratch" and not Path(start).exists():
        return None
    if start:
        return or_base(Path(start), "run")
    if has_method:
        return None
    if not (base := base_folder("run")):
        say(
            "After `foil-edge pull`, training starts from a pretrained network: "
            "it takes seconds, and hears far better."
        )
    return base


def _has_default_model() -> bool:
    """A folder whose first writing was cut short does not count."""
    from foil_edge.runtime.manifest import MODEL_FORMAT

    is_unfinished = DEFAULT_MODEL.exists() and (
        MODEL_FORMAT.marker_name in (names := {path.name for path in DEFAULT_MODEL.iterdir()})
        or names <= {".lock"}
    )
    return DEFAULT_MODEL.exists() and not is_unfinished


def model_folder(named: Path | None) -> Path:
    """The model that `--model` means."""
    if named is not None:
        return or_base(named, "model")
    if _has_default_model():
        if _run_has_moved_on():
            say(f"{DEFAULT_MODEL} lacks what {DEFAULT_RUN} has learned since. Run: {_EXPORT}")
        return DEFAULT_MODEL
    base = base_folder("model")
    say(
        f"There is no {DEFAULT_MODEL} here, so this uses the {'base' if base else 'starter model'}."
    )
    if DEFAULT_RUN.exists():
        say(f"To use {DEFAULT_RUN}, first run: {_EXPORT}")
    return base or STARTER_MODEL


def scorer(run: Path | None, model: Path | None, backend: str | None, threads: int) -> "Scorer":
    """What `--run`, `--model` and `--backend` mean. By default, the newer of the two is used."""
    from importlib.util import find_spec

    from foil_edge.runtime.manifest import MODEL_FORMAT
    from foil_edge.runtime.model import Model

    if run and (model or backend):
        raise click.UsageError("--run is float and needs no back end. Give --run or --model.")
    may_choose = not (run or model or backend) and DEFAULT_MODEL.exists() and find_spec("torch")
    if may_choose and _run_has_moved_on() and not MODEL_FORMAT.read(DEFAULT_MODEL).taught:
        say(f"{DEFAULT_RUN} has learned more than {DEFAULT_MODEL} holds, so this uses the run.")
        run = DEFAULT_RUN
    if not run:
        return Model(model_folder(model), backend, threads)
    from foil_edge.training.run import FloatScorer
    from foil_edge.training.run_io import load_run

    return FloatScorer(load_run(or_base(run, "run")))


def run_or_model(command: Any) -> Any:
    """The options that `to_change` takes."""
    command = click.option("--model", type=FOLDER, help="A model's folder.")(command)
    return click.option("--run", type=FOLDER, help="A run's folder.")(command)


def to_change(run: Path | None, model: Path | None, ask: bool = True) -> tuple[Path, "Format[Any]"]:
    """The folder that `undo` and `classes` mean. With `ask`, they do not guess between two."""
    from foil_edge.runtime.manifest import MODEL_FORMAT

    if run and model:
        raise click.UsageError("Give --run or --model, not both.")
    if not (run or model) and DEFAULT_RUN.exists():
        if not _has_default_model():
            run = DEFAULT_RUN
        elif ask:
            raise click.UsageError(f"Say which: --run {DEFAULT_RUN} or --model {DEFAULT_MODEL}")
    if not run:
        return model_folder(model), MODEL_FORMAT
    from foil_edge.training.run_io import RUN_FORMAT

    run = or_base(run, "run")
    if ask and run.resolve() in {p.resolve() for p in (STARTER_RUN, base_folder("run")) if p}:
        raise FoilError("The base and the starter stay as they are. `train --from` makes a copy.")
    return run, RUN_FORMAT
