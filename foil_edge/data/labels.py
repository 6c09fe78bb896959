"""Names of classes and domains: when two are the same, and how they sort."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Sequence
from pathlib import Path

from foil_edge.data.table import Row, find_table, read_lines, read_table
from foil_edge.errors import FoilError

MAX_CLASSES = 2_000
MAX_NAME_CHARACTERS = 200

DCASE_CLASSES = (
    "alarm",
    "baby_cry",
    "dog_bark",
    "engine",
    "fire",
    "footsteps",
    "knocking",
    "telephone_ringing",
    "piano",
    "speech",
)
_DCASE_SHORT = {
    "baby": "baby_cry",
    "dog": "dog_bark",
    "knock": "knocking",
    "phone": "telephone_ringing",
}
_AUDIOSET_COLUMNS = ("index", "display_name")
# These come with text pasted from the web, and cannot be seen.
_INVISIBLE = dict.fromkeys(map(ord, "\u200b\u200e\u200f\u2060\ufeff"))


def _normalize(name: str) -> str:
    return " ".join(unicodedata.normalize("NFC", name.translate(_INVISIBLE)).split())


def name_key(name: str) -> str:
    """Equal for names that differ only in case, stray spaces or Unicode normal form."""
    return unicodedata.normalize("NFC", _normalize(name).casefold())


def clean_name(name: str) -> str:
    """A class or domain name as it is stored. Any printable text will do."""
    if any(unicodedata.category(character) in ("Cc", "Cs") for character in name.strip()):
        raise FoilError(f"the name {name[:80]!r} has a control character, or is not UTF-8")
    if not 1 <= len(cleaned := _normalize(name)) <= MAX_NAME_CHARACTERS:
        raise FoilError(f"the name {name[:80]!r} must have 1 to {MAX_NAME_CHARACTERS} characters")
    return cleaned


def natural_key(name: str) -> tuple[list[str | int], str]:
    """Sorts D10 after D2."""
    parts = re.split(r"([0-9]+)", name.casefold())
    return [int(part) if place % 2 else part for place, part in enumerate(parts)], name


def canonical_spellings(names: Iterable[str]) -> dict[str, str]:
    """For each spelling among `names`, the commonest one of the same name, cleaned."""
    counts = Counter(names)
    cleaned: Counter[str] = Counter()
    for name, count in counts.items():
        cleaned[clean_name(name)] += count
    canonical: dict[str, str] = {}
    for name, _ in cleaned.most_common():
        canonical.setdefault(name_key(name), name)
    return {name: canonical[name_key(name)] for name in counts}


def dcase_class(name: str) -> str | None:
    """Which of `DCASE_CLASSES` a name is, in either spelling."""
    key = name_key(name)
    return key if key in DCASE_CLASSES else _DCASE_SHORT.get(key)


def match_name(name: str, known: Sequence[str]) -> str | None:
    """The one of `known` that `name` means, if any."""
    if name in known:
        return name
    key = name_key(name)
    for other in known:
        if name_key(other) == key:
            return other
    # Elsewhere, "dog" and "dog_bark" may well be two classes.
    is_dcase = tuple(map(dcase_class, known[: len(DCASE_CLASSES)])) == DCASE_CLASSES
    if is_dcase and (standard := dcase_class(name)):
        return known[DCASE_CLASSES.index(standard)]
    return None


def read_class_names(path: Path) -> list[str]:
    """A checkpoint's classes in output order: one a line, or AudioSet's table of them."""
    lines = read_lines(path)
    if lines and name_key(lines[0]).startswith("index,"):
        rows: list[Row] | None = read_table(path, _AUDIOSET_COLUMNS)  # names a missing column
    else:
        rows = find_table(path, lines, _AUDIOSET_COLUMNS)
    if rows is not None:
        by_index = {row["index"]: row for row in rows}
        if by_index.keys() != set(map(str, range(len(rows)))):
            raise FoilError(f"{path}: the indices must be 0 to {len(rows) - 1}, each once")
        ordered = (by_index[str(index)] for index in range(len(rows)))
        numbered = [(row.line, row["display_name"]) for row in ordered]
    else:
        # A spreadsheet puts quotes around a name that has a comma.
        unquoted = (re.sub(r'^"([^"]*)"$', r"\1", line.strip()) for line in lines)
        numbered = [(number, line) for number, line in enumerate(unquoted, 1) if _normalize(line)]
    if not 1 <= len(numbered) <= MAX_CLASSES:
        raise FoilError(f"{path} must name 1 to {MAX_CLASSES:,} classes, not {len(numbered):,}")
    names: dict[str, str] = {}
    for number, text in numbered:
        try:
            name = clean_name(text)
        except FoilError as error:
            raise FoilError(f"{path}, line {number}: {error}") from error
        if name_key(name) in names:
            raise FoilError(f"{path}, line {number}: the class {name!r} is named twice")
        names[name_key(name)] = name
    return list(names.values())
