"""What to listen to: each source with its name and its rules, from options and `--config`."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Annotated, Any, Literal

import msgspec

from foil_edge.appliance.sources import Source
from foil_edge.config import read_toml
from foil_edge.data.labels import clean_name, name_key
from foil_edge.errors import FoilError
from foil_edge.runtime.rules import Rules

SINGLE_NAME = "default"
MOST_SOURCES = 64

_Count = Annotated[int, msgspec.Meta(ge=1, le=64)]


class ListenRules(Rules, frozen=True):
    loud_db: Annotated[float, msgspec.Meta(ge=-100, le=0)] | None = None


class _Config(ListenRules, frozen=True):
    sources: dict[str, dict[str, Any]] = msgspec.field(default_factory=dict)


class _SourceTable(ListenRules, frozen=True):
    device: str | int | None = None
    input: str | None = None
    channel: _Count | None = None
    input_cert: str | None = None
    rate: Annotated[int, msgspec.Meta(ge=1)] | None = None
    channels: _Count | None = None
    sample_format: Literal["s16le", "s24le", "s24_32le", "s32le", "f32le"] | None = None


@dataclass(frozen=True)
class Station:
    name: str
    source: Source
    rules: ListenRules


def _from_table(name: str, table: dict[str, Any], common: ListenRules) -> Station:
    """A key of the table replaces the common one, except that `classes` adds to it."""
    own = msgspec.convert(table, _SourceTable)
    changes = {key: getattr(own, key) for key in table if key in ListenRules.__struct_fields__}
    rules = msgspec.structs.replace(common, **changes | {"classes": common.classes | own.classes})
    place = {field.name: getattr(own, field.name) for field in fields(Source)}
    place["device"] = None if own.device is None else str(own.device)
    place["input_cert"] = own.input_cert and Path(own.input_cert)
    return Station(clean_name(name), Source(**place), rules)


def _default_name(source: Source) -> str:
    """Never a part of `input` that may be a secret."""
    if source.url:
        name = source.url.host
    elif source.input is None:
        name = source.device or "microphone"
    else:
        exists = os.path.exists(source.input)  # noqa: PTH110  `Path.exists` may raise, quoting it
        name = Path(source.input).stem if exists else "input"
    return f"{name}-{source.channel}" if source.channel else name


def stations(
    given: Sequence[tuple[str | None, Source]], config_file: Path | None, loud_db: float | None
) -> list[Station]:
    """The file's sources and then the `given` ones. The default microphone yields to the file's."""
    config = read_toml(config_file, _Config) if config_file else _Config()
    common = ListenRules(**{key: getattr(config, key) for key in ListenRules.__struct_fields__})
    if loud_db is not None:
        common = msgspec.structs.replace(common, loud_db=loud_db)
    found = []
    for name, table in config.sources.items():
        try:
            found.append(_from_table(name, table, common))
        except (FoilError, msgspec.ValidationError) as error:
            raise FoilError(f"{config_file}, source {name!r}: {error}") from None
    if found and list(given) == [(None, Source())]:
        given = []
    if (count := len(found) + len(given)) > MOST_SOURCES:
        raise FoilError(f"One process takes {MOST_SOURCES} sources at most, not {count}.")
    for chosen, source in given:
        if chosen is None:
            chosen = stem = _default_name(source) if count > 1 else SINGLE_NAME
            taken, number = {name_key(each.name) for each in found}, 1
            while name_key(chosen) in taken:
                chosen = f"{stem}-{(number := number + 1)}"
        found.append(Station(clean_name(chosen), source, common))
    if len({name_key(each.name) for each in found}) < count:
        raise FoilError("Two sources have the same name.")
    if sum(each.source.input == "-" for each in found) > 1:
        raise FoilError("Only one source can read standard input.")
    return found
