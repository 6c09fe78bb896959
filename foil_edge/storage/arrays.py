"""Named arrays in a file that NumPy alone can read."""

import io
import zipfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from foil_edge.errors import FoilError
from foil_edge.storage.files import File, checked


def npz_bytes(arrays: Mapping[str, Any]) -> bytes:
    content = io.BytesIO()
    np.savez(content, **arrays)
    return content.getvalue()


def read_npz(folder: Path, file: File) -> dict[str, NDArray[Any]]:
    try:
        with np.load(checked(folder, file)) as arrays:
            return dict(arrays)
    except (ValueError, zipfile.BadZipFile) as error:
        raise FoilError(f"{folder} is damaged: {file.name}: {error}") from None
