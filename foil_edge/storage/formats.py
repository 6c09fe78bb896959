"""A kind of folder: how its manifest is checksummed, versioned, migrated and read."""

import hashlib
import json
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, Any, Generic, TypeVar

import msgspec

from foil_edge.errors import FoilError
from foil_edge.storage.files import STEM, SUFFIXES, File

MAX_MANIFEST_BYTES = 16 << 20


class Step(msgspec.Struct, frozen=True):
    """A change that can be undone."""

    action: str
    time: str  # ISO 8601
    manifest: File  # as it was before
    files: list[File]  # those that the change replaced. All others are shared.


class Versioned(msgspec.Struct, kw_only=True):
    version: Annotated[int, msgspec.Meta(ge=1)]
    history: list[Step] = []  # oldest first


M = TypeVar("M", bound=Versioned)


def _checksum(content: dict[str, Any]) -> str:
    """Of the values and their order, so that an editor's or git's line endings do not count."""
    return hashlib.sha256(json.dumps(content).encode()).hexdigest()


def _read_manifest(path: Path) -> bytes:
    with path.open("rb") as file:
        return file.read(MAX_MANIFEST_BYTES + 1)


@dataclass(frozen=True)
class Format(Generic[M]):
    noun: str
    version: int
    manifest_type: type[M]
    made_by: str
    # Keyed by the version that each upgrades from. A version that needs no change has none.
    migrations: Mapping[int, Callable[[dict[str, Any]], dict[str, Any]]] = field(
        default_factory=dict, hash=False
    )

    @property
    def manifest_name(self) -> str:
        return f"{self.noun}.json"

    @property
    def marker_name(self) -> str:
        """Marks a folder that has never had a manifest, as opposed to one that has lost it."""
        return f".foil-edge-{self.noun}"

    def own_files(self, folder: Path) -> set[str]:
        """The names of the files, finished or not, that a writer of this format made."""
        pattern = re.compile(rf"\.?{STEM}\.({SUFFIXES[self.noun]})(\.partial)?")
        names = set(filter(pattern.fullmatch, names_in(folder)))
        # A run and a model may share a folder, and both have .json files.
        for noun in SUFFIXES.keys() - {self.noun}:
            if (other := folder / f"{noun}.json").is_file():
                text = _read_manifest(other)
                names = {name for name in names if name.encode() not in text}
        return names

    def holds(self, folder: Path) -> bool:
        return (folder / self.manifest_name).is_file()

    def encode(self, manifest: M) -> bytes:
        """In the current version, whichever the manifest was read from: it has been migrated."""
        content = msgspec.json.decode(msgspec.json.encode(manifest)) | {"version": self.version}
        text = msgspec.json.encode({"checksum": _checksum(content), **content})
        return msgspec.json.format(text, indent=1) + b"\n"

    def decode(self, text: bytes, path: Path) -> M:
        if len(text) > MAX_MANIFEST_BYTES:
            raise FoilError(f"{path} is damaged: it is over {MAX_MANIFEST_BYTES >> 20} MB.")
        try:
            content = msgspec.json.decode(text)
            version = msgspec.convert(content, Versioned).version
            if version > self.version:
                raise FoilError(
                    f"{path.parent} is a {self.noun} of format {version}, and this foil-edge reads "
                    f"up to format {self.version}. Upgrade foil-edge."
                )
            # Someone who repairs a manifest by hand deletes its checksum.
            if "checksum" in content and content.pop("checksum") != _checksum(content):
                raise FoilError(f"{path} is damaged or was edited: it does not match its checksum.")
            return msgspec.convert(self._migrate(content, version, path), self.manifest_type)
        except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
            raise FoilError(f"{path} is damaged: {error}") from None

    def _migrate(self, content: dict[str, Any], stored: int, path: Path) -> dict[str, Any]:
        try:
            for version in range(stored, self.version):
                if version in self.migrations:
                    content = self.migrations[version](content)
        except (
            ArithmeticError, AttributeError, LookupError, StopIteration, TypeError, ValueError,
        ) as error:  # fmt: skip
            raise FoilError(
                f"{path} is damaged: it is not a {self.noun} of format {stored} ({error!r})."
            ) from None
        return content | {"version": stored}

    def read(self, folder: Path) -> M:
        path = folder / self.manifest_name
        if not self.holds(folder):
            self.refuse_lost_manifest(folder)
            raise FoilError(f"There is no {self.noun} in {folder}. `{self.made_by}` makes one.")
        return self.decode(_read_manifest(path), path)

    def refuse_lost_manifest(self, folder: Path) -> None:
        """For a folder with no manifest: refuse it if it has lost one."""
        if self.marker_name not in names_in(folder) and self.own_files(folder):
            raise FoilError(f"{folder} is damaged: {self.manifest_name} is missing.")


def names_in(folder: Path) -> set[str]:
    return {path.name for path in folder.iterdir()} if folder.exists() else set()
