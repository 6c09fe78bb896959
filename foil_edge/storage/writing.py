"""Changing a run or a model.

Files are never changed. A writer adds new ones and then replaces the manifest in one step, so a
kill or a full disk at any moment leaves the previous state whole. Until that step it deletes only
what it made itself: a file that no manifest names may be all that is left of a run.
"""

import hashlib
import shutil
import stat
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from datetime import datetime
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from foil_edge.console import say
from foil_edge.errors import FoilError
from foil_edge.storage.durable import rename, reporting_disk_full, write_whole
from foil_edge.storage.files import File, checked, files_in
from foil_edge.storage.formats import Format, Step, Versioned, names_in

LOCK = ".lock"
MOST_STEPS = 10


def _remove_if_empty(folder: Path) -> None:
    with suppress(OSError):
        folder.rmdir()


def _remove(path: Path) -> None:
    with suppress(FileNotFoundError, PermissionError):  # Windows keeps a file that is still open
        path.unlink()


class Writer:
    """The sole writer of a folder. Get one from `writing`."""

    def __init__(self, folder: Path, form: Format[Any]) -> None:
        self.folder, self._format = folder, form
        self.scratch = (
            folder / ".unfinished"
        )  # checkpoints and caches, kept until the next `publish`
        self._manifest, self._marker = folder / form.manifest_name, folder / form.marker_name
        self._unpublished: set[str] = set()
        self.earlier: bytes | None = None  # the manifest that `undo` is to bring back

    def open(self) -> None:
        if self._manifest.exists():
            self.earlier = self._manifest.read_bytes()
        else:
            self._marker.touch()
        self.scratch.mkdir(exist_ok=True)

    def add(self, stem: str, suffix: str, data: bytes, private: bool = False) -> File:
        digest = hashlib.sha256(data).hexdigest()
        file = File(f"{stem}.{digest[:12]}.{suffix}", digest, len(data))
        path = self.folder / file.name
        if not path.exists():
            self._unpublished.add(file.name)
        elif path.read_bytes() == data:
            return file
        write_whole(path, data, private)
        return file

    def _history(self, earlier: bytes, manifest: Versioned, action: str) -> list[Step]:
        before = self._format.decode(earlier, self._manifest)
        if history := before.history:
            earlier = self._format.encode(before := replace(before, history=[]))
        shared = set(files_in(replace(manifest, history=[])))
        replaced = [file for file in files_in(before) if file not in shared]
        time = datetime.now().astimezone().isoformat(timespec="seconds")
        step = Step(action, time, self.add(self._format.noun, "json", earlier), replaced)
        return [*history, step][-MOST_STEPS:]

    def publish(self, manifest: Versioned, action: str | None = None) -> None:
        """With an `action`, all that this writer has published is one step that can be undone."""
        if action and self.earlier:
            manifest = replace(manifest, history=self._history(self.earlier, manifest, action))
        self.publish_text(self._format.encode(manifest))

    def publish_text(self, text: bytes) -> None:
        try:
            manifest = self._format.decode(text, Path(self._manifest.name))
        except FoilError as error:
            raise FoilError(f"{self.folder} is left as it was, because the new {error}") from None
        if self._marker.exists():
            # Renaming the marker removes it and creates the manifest in one atomic step.
            write_whole(self._marker, text)
            rename(self._marker, self._manifest)
        else:
            write_whole(self._manifest, text)
        self._unpublished.clear()
        listed = {file.name for file in files_in(manifest)}
        for name in self._format.own_files(self.folder) - listed:
            _remove(self.folder / name)
        shutil.rmtree(self.scratch, ignore_errors=True)
        self.scratch.mkdir(exist_ok=True)

    def close(self) -> None:
        """Delete what was not published, and the marker of a folder that is still empty."""
        # `publish` may have been interrupted just after it replaced the manifest.
        published = self._manifest.read_bytes() if self._manifest.exists() else b""
        for name in self._unpublished:
            if name.encode() not in published:
                _remove(self.folder / name)
        _remove_if_empty(self.scratch)
        if names_in(self.folder) <= {self._marker.name, LOCK}:
            _remove(self._marker)
            _remove(self.folder / LOCK)


def _check_writable(form: Format[Any], folder: Path) -> None:
    names = names_in(folder) - {LOCK}
    if form.manifest_name in names:
        form.read(folder)
    elif names and form.marker_name not in names:
        form.refuse_lost_manifest(folder)
        raise FoilError(f"{folder} holds other files than a {form.noun}. Name another folder.")


def _make_private(folder: Path) -> None:
    try:
        folder.chmod(stat.S_IMODE(folder.stat().st_mode) & ~(stat.S_IRWXG | stat.S_IRWXO))
    except PermissionError:  # another user's folder, or a FAT drive
        say(f"{folder} cannot be made private here. Others may be able to read it.")


@contextmanager
def writing(form: Format[Any], folder: Path) -> Iterator[Writer]:
    """Lock a folder that is new, empty or one of that format."""
    from filelock import FileLock, Timeout

    _check_writable(form, folder)  # before the lock's file is put among someone else's
    with reporting_disk_full(folder), ExitStack() as stack:
        if not folder.exists():
            folder.mkdir(parents=True, exist_ok=True)
            stack.callback(_remove_if_empty, folder)
        try:
            stack.enter_context(FileLock(folder / LOCK).acquire(blocking=False))
        except Timeout:
            raise FoilError(f"Another foil-edge is writing {folder}. Wait for it.") from None
        _check_writable(form, folder)  # another writer may have come and gone
        if form.noun == "run":  # it can resemble its recordings, while a model is for passing on
            _make_private(folder)
        writer = Writer(folder, form)
        stack.callback(writer.close)
        writer.open()
        yield writer


def undo(form: Format[Any], folder: Path) -> tuple[Step, int]:
    """Go back one step. Return it, and how many are left."""
    nothing = FoilError(f"There is nothing to undo in {folder}.")
    if not form.read(folder).history:  # a folder that cannot be written gets this answer too
        raise nothing
    with writing(form, folder) as writer:
        if not (history := form.read(folder).history):
            raise nothing
        *left, step = history
        path = checked(folder, step.manifest)
        earlier = form.decode(text := path.read_bytes(), path)
        for file in step.files:
            checked(folder, file)
        # The oldest state may be of an earlier format, and so is put back as it was written.
        writer.publish_text(form.encode(replace(earlier, history=left)) if left else text)
    return step, len(left)
