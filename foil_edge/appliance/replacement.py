"""A model that is replaced under a running `listen`."""

import os
import time
from collections.abc import Callable
from pathlib import Path

from foil_edge.console import say
from foil_edge.errors import FoilError
from foil_edge.runtime.listener import Listener
from foil_edge.runtime.manifest import MODEL_FORMAT

CHECK_EVERY_S = 1.0


def _fingerprint(folder: Path) -> set[tuple[str, int, int, int]]:
    """Of every visible file, since a copy may bring the manifest before its graphs."""
    try:
        with os.scandir(folder) as entries:
            stats = {entry.name: entry.stat() for entry in entries if entry.name[0] != "."}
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
        """A listener with the new model: at once if its manifest is new and all its files are
        there, and otherwise once the folder has changed and then held still.
        """
        if (now := time.monotonic()) - self._checked_at < CHECK_EVERY_S:
            return None
        before, self._seen, self._checked_at = self._seen, _fingerprint(self._folder), now
        is_still = self._seen == before
        is_published = any(name == MODEL_FORMAT.manifest_name for name, *_ in self._seen - before)
        if self._seen == self._tried or not (is_still or is_published):
            return None
        try:
            listener = self._load(self._folder, start_s)
        except (FoilError, OSError) as error:
            if is_still:
                self._tried = self._seen
                say(f"The new model is refused, and the old one goes on: {error}")
            return None
        self._tried = self._seen
        return listener
