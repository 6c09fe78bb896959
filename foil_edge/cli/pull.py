"""`foil-edge pull`."""

from pathlib import Path

import click

from foil_edge.cli import options
from foil_edge.console import show


@click.command("pull")
@click.argument("name", type=click.Choice(["mn04", "mn10"], case_sensitive=False), required=False)
@click.option("--file", type=options.EXISTING_FILE, help="Take this checkpoint, and download none.")
@options.as_json
def command(name: str | None, file: Path | None, as_json: bool) -> None:
    """Download a pretrained network (mn04 by default), and make it the base."""
    from foil_edge.base.pull import pull
    from foil_edge.storage.home import base_folder

    manifest, run, model = pull(name, file), base_folder("run"), base_folder("model")
    agreement = manifest.networks[0].agreement
    if as_json:
        return options.print_json({"run": str(run), "model": str(model), "agreement": agreement})
    cosine = min(each.mean_cosine for each in agreement.values())
    show(f"The base is ready. Its INT8 embeddings have a mean cosine of {cosine:.3f} to float.")
    show(f"Its model is {model}. `listen` and `train` now use it.")
