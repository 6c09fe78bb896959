"""A kind of folder: how its manifest is sealed, versioned and read."""

import hashlib
import json
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, Generic, TypeVar

import msgspec

from foil_edge.errors import FoilError
from foil_edge.storage.files import STEM, SUFFIXES

MAX_MANIFEST_BYTES = 16 << 20


class Versioned(msgspec.Struct, kw_only=True):
    version: Annotated[int, msgspec.Meta(ge=1)]


M = TypeVar("M", bound=Versioned)


def _checksum(content: dict[str, Any]) -> str:
    """Of the values and their order, so that an editor's or git's line endings do not count."""
    return hashlib.sha256(json.dumps(content).encode()).hexdigest()


@dataclass(frozen=True)
class Format(Generic[M]):
    noun: str
    version: int
    manifest_type: type[M]
    made_by: str

    @property
    def manifest_name(self) -> str:
        return f"{self.noun}.json"

    @property
    def claim_name(self) -> str:
        """Marks a folder that has never had a manifest, as opposed to one that has lost it."""
        return f".foil-edge-{self.noun}"

    def owns(self, name: str) -> bool:
        """Whether a writer of this format gives files that name, finished or not."""
        return bool(re.fullmatch(rf"\.?{STEM}\.({SUFFIXES[self.noun]})(\.partial)?", name))

    def holds(self, folder: Path) -> bool:
        return (folder / self.manifest_name).is_file()

    def encode(self, manifest: M) -> bytes:
        content = msgspec.json.decode(msgspec.json.encode(manifest))
        sealed = msgspec.json.encode({"checksum": _checksum(content), **content})
        return msgspec.json.format(sealed, indent=1) + b"\n"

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
            manifest = msgspec.convert(content, self.manifest_type)
            # Someone who mends a manifest by hand takes its checksum out.
            if "checksum" in content and content.pop("checksum") != _checksum(content):
                raise FoilError(f"{path} is damaged or was edited: it does not match its checksum.")
        except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
            raise FoilError(f"{path} is damaged: {error}") from None
        return manifest

    def read(self, folder: Path) -> M:
        path = folder / self.manifest_name
        if not self.holds(folder):
            self.refuse_orphans(folder)
            raise FoilError(f"There is no {self.noun} in {folder}. `{self.made_by}` makes one.")
        with path.open("rb") as file:
            return self.decode(file.read(MAX_MANIFEST_BYTES + 1), path)

    def refuse_orphans(self, folder: Path) -> None:
        """For a folder with no manifest: refuse it if it has lost one."""
        names = names_in(folder)
        if self.claim_name not in names and any(map(self.owns, names)):
            raise FoilError(f"{folder} is damaged: {self.manifest_name} is missing.")


def names_in(folder: Path) -> set[str]:
    return {path.name for path in folder.iterdir()} if folder.exists() else set()
