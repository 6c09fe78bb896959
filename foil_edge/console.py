"""Text for people, made safe for a terminal. Results go to standard output, the rest to error."""

import re
import sys
from collections.abc import Iterable, Iterator
from typing import TypeVar

import click

T = TypeVar("T")

# Control characters, line separators, the marks that reorder text, and bytes that are not UTF-8.
# Other spaces and the joiners are part of ordinary names in many scripts, so they stay.
_UNSAFE = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")


def printable(text: str, keep: str = "") -> str:
    """`text` with whatever a terminal would obey spelled out, but for the characters in `keep`."""
    return _UNSAFE.sub(lambda found: found[0] if found[0] in keep else ascii(found[0])[1:-1], text)


def say(text: str) -> None:
    """Print a remark of one or more lines on standard error."""
    print(printable(text, keep="\n"), file=sys.stderr, flush=True)


def show(text: str) -> None:
    """Print a result on standard output. Pass a name that must stay one cell to `printable`."""
    click.echo(printable(text, keep="\n\t"))


def progress(items: Iterable[T], title: str, total: int | None = None) -> Iterator[T]:
    """Yield `items` under a bar. A log gets one line, when they are done."""
    from rich.console import Console
    from rich.markup import escape
    from rich.progress import track

    yield from track(items, escape(f"{printable(title):<32}"), total, console=Console(stderr=True))
