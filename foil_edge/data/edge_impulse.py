"""Edge Impulse's export, whose folders each have an `info.labels`."""

from pathlib import Path

import msgspec

from foil_edge.console import say
from foil_edge.data.entries import SPLIT_NAMES, DatasetEntry
from foil_edge.data.recordings import listed_paths
from foil_edge.data.table import read_lines
from foil_edge.errors import FoilError

INFO_NAME = "info.labels"


class _Label(msgspec.Struct):
    type: str
    label: str = ""


class _File(msgspec.Struct):
    path: str
    category: str
    label: _Label


class _Info(msgspec.Struct):
    files: list[_File]


def edge_impulse_entries(info: Path) -> list[DatasetEntry]:
    try:
        files = msgspec.json.decode("".join(read_lines(info)), type=_Info).files
    except msgspec.DecodeError as error:
        raise FoilError(f"{info} is not as Edge Impulse exports it: {error}") from None
    if odd := next((f for f in files if f.label.type not in ("label", "unlabeled")), None):
        raise FoilError(
            f"{info}: {odd.path} has labels of the type {odd.label.type!r}, which is not "
            "supported; give a table of filename, start, end and class"
        )
    labelled = [file for file in files if file.label.type == "label"]
    if len(labelled) < len(files):
        say(f"Left out {len(files) - len(labelled):,} file(s) that have no label in {info}")
    paths = listed_paths((file.path for file in labelled), info.parent)
    return [
        DatasetEntry(paths[f.path], f.label.label, None, SPLIT_NAMES.get(f.category, "train"))
        for f in labelled
    ]
