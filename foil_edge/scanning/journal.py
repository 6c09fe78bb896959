"""The recordings that a scan has finished, so that it can go on after a kill."""

import hashlib
import json
import threading
from contextlib import suppress
from pathlib import Path

import msgspec

from foil_edge.runtime.model import Model
from foil_edge.scanning.recording import Job, Scanned
from foil_edge.storage.durable import reporting_disk_full


class Journal:
    """A line for each recording. It counts only while the file, model and options are the same."""

    def __init__(self, path: Path, model: Model, job: Job) -> None:
        self._path, self._lock = path, threading.Lock()
        about = msgspec.json.encode([model.manifest, model.backend, ascii(job)])
        self._identity = hashlib.sha256(about).hexdigest()
        self._done: dict[str, Scanned] = {}
        with path.open("a+b") as file:
            file.seek(0)
            for line in file:
                with suppress(ValueError, TypeError):  # a kill may have cut it short
                    key, scanned = json.loads(line)
                    self._done[key] = msgspec.convert(scanned, Scanned)

    def key(self, recording: Path) -> str:
        """Take it before the scan, as a recording may still be growing."""
        stat = recording.stat()
        about = self._identity, recording, recording.resolve(), stat.st_size, stat.st_mtime_ns
        return hashlib.sha256(ascii(about).encode()).hexdigest()[:32]

    def get(self, key: str) -> Scanned | None:
        return self._done.get(key)

    def add(self, key: str, scanned: Scanned) -> None:
        line = json.dumps([key, msgspec.to_builtins(scanned)])
        with self._lock, reporting_disk_full(self._path), self._path.open("a") as file:
            file.write(f"\n{line}")

    def remove(self) -> None:
        self._path.unlink(missing_ok=True)
