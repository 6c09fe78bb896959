"""The files that a manifest names."""

import hashlib
from pathlib import Path
from typing import Annotated

import msgspec

from foil_edge.errors import FoilError

# No separator can match, so a manifest cannot point outside its folder.
STEM = r"[A-Za-z0-9_-]+\.[0-9a-f]{12}"
SUFFIXES = {"run": "safetensors|json", "model": "tflite|onnx|npz|json"}


class File(msgspec.Struct, frozen=True):
    name: Annotated[str, msgspec.Meta(pattern=rf"^{STEM}\.({'|'.join(SUFFIXES.values())})\Z")]
    sha256: str
    size_bytes: int


def checked(folder: Path, file: File) -> Path:
    """The path of a file that is as the manifest says."""
    path = folder / file.name
    if not path.is_file():
        raise FoilError(f"{folder} is damaged: {file.name} is missing.")
    with path.open("rb") as stream:
        if hashlib.file_digest(stream, "sha256").hexdigest() != file.sha256:
            raise FoilError(f"{folder} is damaged: {file.name} does not match its checksum.")
    return path


def files_in(part: object) -> list[File]:
    """Every file that a manifest, or a part of one, names."""
    match part:
        case File():
            return [part]
        case msgspec.Struct():
            return files_in(msgspec.structs.asdict(part))
        case dict():
            return files_in(list(part.values()))
        case list():
            return [file for each in part for file in files_in(each)]
    return []
