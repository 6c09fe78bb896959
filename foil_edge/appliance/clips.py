"""Clips in class folders, as `train` reads them."""

import itertools
import time
from collections.abc import Callable
from pathlib import Path
from urllib.parse import quote


def folder_name(label: str) -> str:
    """The label itself, unless that would be a hidden folder or somewhere else altogether."""
    name = "".join(
        each if each.isprintable() and each != "/" else quote(each, "") for each in label
    )
    return "%2E" + name[1:] if name.startswith(".") else name


def write_clip(folder: Path, content: bytes, name: Callable[[str], str]) -> Path:
    """Write a new file, whole or not at all. `name` makes its name from a stamp of the time."""
    folder.mkdir(parents=True, exist_ok=True)
    now, numbers = time.strftime("%Y%m%d-%H%M%S"), itertools.count()
    while True:
        path = folder / name(f"{now}-{next(numbers):03}")
        try:
            file = path.open("xb")
        except FileExistsError:
            continue
        try:
            with file:
                file.write(content)
        except OSError:
            path.unlink()  # `train` would refuse half a clip
            raise
        return path
