"""A large matrix stored so that the steps of a run's history share the rows that they have."""

import hashlib
from collections.abc import Sequence
from pathlib import Path

import msgspec
import numpy as np
from numpy.typing import NDArray

from foil_edge.storage.files import File
from foil_edge.storage.writing import Writer
from foil_edge.training.tensor_io import add_arrays, read_arrays

Halves = NDArray[np.float16]


class SharedRows(msgspec.Struct, frozen=True):
    parts: list[File]  # each has `rows`
    index: File  # its `index` picks the matrix's rows from those of the parts, end to end


def _digests(rows: Halves) -> list[bytes]:
    return [hashlib.sha256(row.tobytes()).digest() for row in rows]


def save_rows(writer: Writer, stem: str, rows: Halves, earlier: Sequence[File]) -> SharedRows:
    """Only the rows that are in none of the `earlier` parts are written."""
    wanted, parts, stored = _digests(rows), [], list[bytes]()
    for part in earlier:
        if not set(own := _digests(read_arrays(writer.folder, part)["rows"])).isdisjoint(wanted):
            parts.append(part)
            stored += own
    known = set(stored)
    if new := [at for at, digest in enumerate(wanted) if digest not in known]:
        parts.append(add_arrays(writer, stem, {"rows": rows[new]}))
        stored += [wanted[at] for at in new]
    places = {digest: at for at, digest in enumerate(stored)}
    index = np.array([places[digest] for digest in wanted], np.int32)
    return SharedRows(parts, add_arrays(writer, f"{stem}-index", {"index": index}))


def load_rows(folder: Path, stored: SharedRows) -> Halves:
    rows = np.concatenate([read_arrays(folder, part)["rows"] for part in stored.parts])
    return rows[read_arrays(folder, stored.index)["index"]]
