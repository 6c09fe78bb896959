"""Options and output that several commands share."""

import json
from collections.abc import Callable, Iterable, Sequence
from functools import reduce
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

if TYPE_CHECKING:
    pass

FOLDER = click.Path(file_okay=False, path_type=Path)
EXISTING = click.Path(exists=True, path_type=Path)
EXISTING_FILE = click.Path(exists=True, dir_okay=False, path_type=Path)
EXISTING_FOLDER = click.Path(exists=True, file_okay=False, path_type=Path)
PRESET = click.Choice(["tiny", "small", "paper"], case_sensitive=False)
DEFAULT_RUN = Path("foil-run")
DEFAULT_MODEL = Path("foil-model")

as_json = click.option("--json", "as_json", is_flag=True, help="Print JSON, one object a line.")
run = click.option("--run", type=FOLDER, default=DEFAULT_RUN, help="The run's folder.")
model = click.option(
    "--model", type=FOLDER, help="The model's folder.  [default: foil-model, or else the starter]"
)
backend = click.option(
    "--backend",
    type=click.Choice(["litert", "onnx"]),
    help="What runs the model.  [default: litert, if the model has TFLite graphs]",
)
threads = click.option(
    "--threads", type=click.IntRange(1, 256), default=1, help="Threads for the networks."
)
hop = click.option("--hop", type=float, default=0.32, help="Seconds a step: a multiple of 0.32.")


def _together(*decorators: Callable[[Any], Any]) -> Callable[[Any], Any]:
    return lambda function: reduce(lambda f, decorate: decorate(f), reversed(decorators), function)


settings = _together(
    click.option("--preset", type=PRESET, help="The sizes.  [default: small, or the run's]"),
    click.option("--window", type=float, help="Seconds: 4 (the default) or a multiple of 0.32."),
    click.option("--seed", type=click.IntRange(0, 2**32 - 1), help="[default: 0, or the run's]"),
    click.option("--config", type=EXISTING_FILE, help="Settings in TOML. Flags go on top."),
)
run_or_model = _together(
    click.option("--run", type=FOLDER, help="Use this run, in float."), model, backend, threads
)


def was_given(name: str) -> bool:
    """Whether the user set this option of the running command."""
    source = click.get_current_context().get_parameter_source(name)
    return source != click.core.ParameterSource.DEFAULT


def print_json(value: Any) -> None:
    """Print dataclasses, structs and plain values as one flushed line."""
    import msgspec

    click.echo(json.dumps(msgspec.to_builtins(value)))


def figure(value: float | None, decimals: int = 1) -> str:
    return "-" if value is None else f"{value:.{decimals}f}"


def print_table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    from rich.console import Console
    from rich.table import Column, Table

    from foil_edge.console import printable

    columns = (
        Column(name, justify="right" if at else "left", overflow="fold")
        for at, name in enumerate(header)
    )
    table = Table(*columns, box=None, pad_edge=False)
    for row in rows:
        table.add_row(*map(printable, row))
    Console(markup=False, emoji=False, highlight=False).print(table)
