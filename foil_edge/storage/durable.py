"""Atomic writes, which a kill, a power cut or a full disk cannot leave half done."""

import errno
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from foil_edge.errors import FoilError


@contextmanager
def reporting_disk_full(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        if error.errno not in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
            raise
        raise FoilError(
            f"There is no room to write {path}: {error.strerror}. Nothing that was saved is lost. "
            "Free some space and try again."
        ) from None


def rename(source: Path, target: Path) -> None:
    """Rename in a way that outlives a power cut."""
    source.replace(target)
    if os.name == "posix":
        folder = os.open(target.parent, os.O_RDONLY)
        try:
            os.fsync(folder)
        finally:
            os.close(folder)


def write_whole(path: Path, data: bytes, private: bool = False) -> None:
    """Replace `path` durably and in one step. Only its owner can read a `private` file."""
    partial = path.with_name(f".{path.name}.partial")
    mode = 0o600 if private else 0o666
    with reporting_disk_full(path):
        try:
            with open(partial, "wb", opener=lambda path, flags: os.open(path, flags, mode)) as file:
                file.write(data)
                file.flush()
                os.fsync(file.fileno())
            rename(partial, path)
        finally:
            partial.unlink(missing_ok=True)
