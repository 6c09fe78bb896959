from pathlib import Path
from typing import Any

import click

from foil_edge.cli import data_options, folders, options, summary
from foil_edge.console import say, show


@click.command("teach")
@click.argument("data", type=options.EXISTING)
@options.model
@data_options.labels
@summary.force
@options.as_json
def command(data: Path, model: Path | None, force: bool, as_json: bool, **labelling: Any) -> None:
    """Teach a model the clips in DATA/<class>/ and the false alarms in DATA/background/.

    The base and the starter are taught as a copy, in foil-model.
    """
    from foil_edge.teaching import teach

    outcome = teach(data, folders.model_folder(model), force, **labelling)
    if as_json:
        options.print_json(outcome)
    else:
        summary.print_effects(outcome.effects)
    for remark in outcome.remarks:
        say(remark)
    if outcome.conflicts and not outcome.saved:
        raise summary.Stopped(outcome.conflicts)
    if not outcome.saved:
        say("There is nothing new to learn.")
    elif not as_json:
        show(
            f"{outcome.model} has learned {outcome.new_clips} new clips and {outcome.moved_clips} "
            f"that had moved. To take that back: foil-edge undo --model {outcome.model}"
        )
