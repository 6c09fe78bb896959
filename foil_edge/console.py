"""Progress and remarks for people. They go to standard error, leaving the output to results."""

import sys
from collections.abc import Iterable, Iterator
from typing import TypeVar

T = TypeVar("T")


def say(text: str) -> None:
    print(text, file=sys.stderr, flush=True)


def printable(text: str) -> str:
    """A name, with nothing left in it that a terminal would obey."""
    return "".join(letter if letter.isprintable() else repr(letter)[1:-1] for letter in text)


def progress(items: Iterable[T], title: str, total: int | None = None) -> Iterator[T]:
    """Yield `items` under a bar. A log gets one line, when they are done."""
    from rich.console import Console
    from rich.markup import escape
    from rich.progress import track

    yield from track(items, escape(f"{title:<32}"), total, console=Console(stderr=True))
