"""A model that is replaced under a running `listen`."""

import os
import time
from collections.abc import Callable
from pathlib import Path

from foil_edge.console import say
from foil_edge.errors import FoilError
from foil_edge.runtime.listener import Listener

CHECK_EVERY_S = 1.0


def _fingerprint(folder: Path) -> set[tuple[str, int, int, int]]:
    """Of every file, since a copy may bring the manifest before the graphs that it names."""
    try:
        with os.scandir(folder) as entries:
            stats = {entry.name: entry.stat() for entry in entries}
    except OSError:
        return set()
    return {(name, stat.st_ino, stat.st_size, stat.st_mtime_ns) for name, stat in stats.items()}


class ModelWatch:
    """Make this before the first `load`, so that no change slips in between."""

    def __init__(self, folder: Path, load: Callable[[Path, float], Listener]) -> None:
        self._folder, self._load = folder, load
        self._tried = self._seen = _fingerprint(folder)
        self._checked_at = time.monotonic()

    def replacement(self, start_s: float) -> Listener | None:
        """A listener with the new model, once the folder has changed and then held still."""
        if (now := time.monotonic()) - self._checked_at < CHECK_EVERY_S:
            return None
        before, self._seen, self._checked_at = self._seen, _fingerprint(self._folder), now
        if self._seen != before or self._seen == self._tried:
            return None
        self._tried = self._seen
        try:
            return self._load(self._folder, start_s)
        except (FoilError, OSError) as error:
            say(f"The new model is refused, and the old one goes on: {error}")
            return None
