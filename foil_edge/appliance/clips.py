"""Writing clips, without ever replacing a file."""

import itertools
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path


def write_new(path: Path, content: bytes) -> Path:
    """Write a file that does not exist yet, whole or not at all."""
    path.parent.mkdir(parents=True, exist_ok=True)
    file = path.open("xb")
    try:
        with file:
            file.write(content)
    except OSError:
        path.unlink()  # `train` would learn from half a clip
        raise
    return path


def write_clip(folder: Path, content: bytes, name: Callable[[str], str]) -> Path:
    """Write a new file. `name` makes its name from a timestamp that is not yet taken."""
    folder.mkdir(parents=True, exist_ok=True)
    now, numbers = time.strftime("%Y%m%d-%H%M%S"), itertools.count()
    while True:
        with suppress(FileExistsError):
            return write_new(folder / name(f"{now}-{next(numbers):03}"), content)
