"""`teach` and `undo` for the page. They run in a child process, so listening never waits."""

import hashlib
import json
import subprocess
import sys
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from http import HTTPStatus
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from foil_edge.data.folder_names import class_folder
from foil_edge.errors import FoilError
from foil_edge.runtime.manifest import MODEL_FORMAT
from foil_edge.web.guard import Refusal
from foil_edge.web.store import Row, Store

_STOPPED_STATUS = 3  # of `teach`, when an old class would lose much
_DEFAULT_MODEL = Path("foil-model")


def _foil_edge(*arguments: str) -> dict[str, Any]:
    command = [sys.executable, "-P", "-m", "foil_edge", *arguments, "--json"]
    done = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True)
    if done.returncode not in (0, _STOPPED_STATUS):
        cause = done.stderr.decode(errors="replace").rpartition("Error: ")[2].strip()
        raise FoilError(cause or f"`{arguments[0]}` ended with status {done.returncode}.")
    return json.loads(done.stdout)


class Teacher:
    def __init__(self, model: Path, folder: Path, store: Store) -> None:
        """`model` is the folder that `listen` watches. Clips pass through `folder`."""
        self._model, self._folder, self._store = model, folder, store
        self._busy = threading.Lock()

    @contextmanager
    def _turn(self) -> Iterator[None]:
        if not self._busy.acquire(blocking=False):
            raise Refusal(HTTPStatus.CONFLICT, "The model is being taught. Try again in a moment.")
        try:
            yield
        finally:
            self._busy.release()

    def _version(self) -> str | None:
        manifest = self._model / MODEL_FORMAT.manifest_name
        return hashlib.sha256(manifest.read_bytes()).hexdigest() if manifest.exists() else None

    def last_step(self) -> Row | None:
        """What the page taught last, unless something else has changed the model since."""
        steps = self._store.read("SELECT * FROM steps ORDER BY id DESC LIMIT 1")
        return steps[0] if steps and steps[0]["after"] == self._version() else None

    def teach(self, label: str, wavs: Sequence[bytes], event: int | None, force: bool) -> Row:
        if not self._model.exists() and self._model != _DEFAULT_MODEL:
            raise FoilError(
                f"There is no folder {self._model} to teach. Start `listen` without --model,"
                f" and a copy of the base is taught, in {_DEFAULT_MODEL}."
            )
        with self._turn(), TemporaryDirectory(prefix="clips-", dir=self._folder) as data:
            (folder := Path(data) / class_folder(label)).mkdir(parents=True)
            for number, wav in enumerate(wavs, 1):
                (folder / f"example{number}.wav").write_bytes(wav)
            before, flags = self._version(), ["--force"] * force
            flags += [f"--model={self._model}"] if before else []
            outcome = _foil_edge("teach", str(Path(data).absolute()), *flags)
            if outcome["saved"]:
                step = label, event, before, self._version()
                self._store.write(
                    ("INSERT INTO steps (label, event, before, after) VALUES (?, ?, ?, ?)", step),
                    ("UPDATE events SET taught_as = ? WHERE id = ?", (label, event)),
                )
        return outcome

    def undo(self) -> Row:
        with self._turn():
            if not (step := self.last_step()):
                raise Refusal(HTTPStatus.CONFLICT, "The model's last step was not taught here.")
            outcome = _foil_edge("undo", f"--model={self._model}")
            earlier = "SELECT label FROM steps WHERE event = :event ORDER BY id DESC LIMIT 1"
            self._store.write(
                ("DELETE FROM steps WHERE id = :id", step),
                ("UPDATE steps SET after = ? WHERE after = ?", (self._version(), step["before"])),
                (f"UPDATE events SET taught_as = ({earlier}) WHERE id = :event", step),
            )
        return outcome
