"""The makers' checkpoints. Nothing else in foil-edge downloads anything."""

import hashlib
from functools import partial
from http.client import HTTPException
from pathlib import Path
from typing import NamedTuple
from urllib.request import urlopen

from foil_edge.console import progress
from foil_edge.errors import FoilError

TIMEOUT_S = 30
_PIECE_BYTES = 1 << 16
_RELEASE = "https://github.com/fschmid56/EfficientAT/releases/download/v0.0.1"


class Checkpoint(NamedTuple):
    url: str
    size_bytes: int
    sha256: str


CHECKPOINTS = {
    "mn04": Checkpoint(
        f"{_RELEASE}/mn04_as_mAP_432.pt",
        4_066_513,
        "899a8c6217063f6941793102a2780b3dd788ab11fce468d9cf5f0577c453321c",
    ),
    "mn10": Checkpoint(
        f"{_RELEASE}/mn10_as_mAP_471.pt",
        19_708_753,
        "0bd7dc2443af498c289a2e739f02ebb515d6aa3fd3ab9db539c86123ae368a4e",
    ),
}


def download(name: str, folder: Path) -> Path:
    """The file is written only once it has matched its checksum."""
    url, size_bytes, sha256 = CHECKPOINTS[name]
    content, count = bytearray(), size_bytes // _PIECE_BYTES + 1  # a little more than is expected
    advice = "Try again, or fetch it yourself and give it to `foil-edge pull --file`."
    try:
        with urlopen(url, timeout=TIMEOUT_S) as response:
            read = partial(response.read, _PIECE_BYTES)
            for _ in progress(range(count), f"downloading {name}"):
                content += read()
    except (OSError, HTTPException) as error:
        raise FoilError(f"{url} could not be downloaded: {error}. {advice}") from None
    if len(content) < size_bytes:
        raise FoilError(f"{url} broke off after {len(content):,} of {size_bytes:,} bytes. {advice}")
    if hashlib.sha256(content).hexdigest() != sha256:
        raise FoilError(f"{url} does not match its SHA-256, so it is not used. {advice}")
    path = folder / url.rpartition("/")[2]
    path.write_bytes(content)
    return path
