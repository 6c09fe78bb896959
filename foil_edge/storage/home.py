"""Where the base is kept. This needs no torch.

A file names the folder of the current base, so that one rename replaces its run and its model.
"""

import os
from pathlib import Path

POINTER = "base.txt"
FOLDER_PREFIX = "base-"


def home() -> Path:
    from platformdirs import user_data_path

    return Path(os.environ.get("FOIL_HOME") or user_data_path("foil-edge", appauthor=False))


def base_folder(kind: str) -> Path | None:
    """The base's `run` or `model`, if one has been pulled."""
    pointer = home() / POINTER
    return home() / pointer.read_text("utf-8").strip() / kind if pointer.is_file() else None
