"""Options that say how DATA is labelled, for every command that reads it."""

from collections.abc import Callable
from typing import Any

import click

from foil_edge.cli.options import EXISTING_FILE

_TABLE = click.option(
    "--labels",
    type=EXISTING_FILE,
    help="The table that labels DATA's recordings.  [default: the tables found in DATA]",
)
_COMPLETE = click.option(
    "--complete",
    is_flag=True,
    help="Every sound of the classes is labelled, so what lies between spans is background.",
)
_TEST_FOLD = click.option(
    "--test-fold", metavar="FOLD", help="Make this fold of DATA's table the test split."
)


def labels(function: Callable[..., Any]) -> Callable[..., Any]:
    """Add `labels`, `complete` and `test_fold`, which `read_dataset` takes by those names."""
    return _TABLE(_COMPLETE(_TEST_FOLD(function)))
