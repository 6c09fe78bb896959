"""`pull`: a checkpoint becomes the base's run and INT8 model."""

import shutil
from pathlib import Path
from tempfile import mkdtemp

from filelock import FileLock, Timeout

from foil_edge.base.download import download
from foil_edge.errors import FoilError
from foil_edge.runtime.manifest import Manifest
from foil_edge.runtime.timing import DEFAULT_HOP_S
from foil_edge.storage.durable import reporting_disk_full, write_whole
from foil_edge.storage.home import FOLDER_PREFIX, POINTER, base_folder, home
from foil_edge.training.checkpoints import read_checkpoint
from foil_edge.training.pretrained import first_run
from foil_edge.training.run_io import creating_run, save_run
from foil_edge_calibration.inputs import from_replay
from foil_edge_export.exporter import WRITERS, export
from foil_edge_export.frozen_base import prepared

_MARKER = ".foil-edge-base"


def _remove_all_but_the_base() -> None:
    """Also what a killed `pull` left. A folder that `pull` did not make has no marker."""
    current = base_folder("")
    for marker in home().glob(f"{FOLDER_PREFIX}*/{_MARKER}"):
        if marker.parent != current:
            shutil.rmtree(marker.parent, ignore_errors=True)


def _build(name: str | None, file: Path | None, folder: Path) -> Manifest:
    path = file or download(name or "mn04", folder)
    network = read_checkpoint(path, None)
    if network.dimensions.architecture != "mobilenet" or network.dimensions.outputs != 527:
        raise FoilError(
            f"{path} is not one of EfficientAT's AudioSet networks, so it cannot be the base. "
            "`foil-edge import` makes a run of it."
        )
    run = first_run(network, None, None)
    if name and name != run.started_from:
        raise FoilError(f"{path} is {run.started_from}, not {name}.")
    with creating_run(folder / "run") as writer:
        run = save_run(prepared(run), writer)
    return export(run, folder / "model", from_replay, list(WRITERS), DEFAULT_HOP_S)


def pull(name: str | None, file: Path | None) -> Manifest:
    """The earlier base stays in use until the new one is whole."""
    home().mkdir(parents=True, exist_ok=True)
    try:
        lock = FileLock(home() / ".lock").acquire(blocking=False)
    except Timeout:
        raise FoilError(f"Another foil-edge is pulling into {home()}. Wait for it.") from None
    with lock, reporting_disk_full(home()):
        try:
            folder = Path(mkdtemp(prefix=FOLDER_PREFIX, dir=home()))
            (folder / _MARKER).touch()
            manifest = _build(name, file, folder)
            write_whole(home() / POINTER, f"{folder.name}\n".encode())
        finally:
            _remove_all_but_the_base()
    return manifest
