from functools import partial
from pathlib import Path
from typing import Any

import click

from foil_edge.cli import folders, options
from foil_edge.console import show


@click.command("export")
@click.option(
    "--int8", is_flag=True, expose_value=False, help="Quantize to INT8, as every export does."
)
@options.run
@click.option(
    "--model", type=options.FOLDER, default=options.DEFAULT_MODEL, help="The folder to write."
)
@click.option("--format", "form", type=click.Choice(["tflite", "onnx", "both"]), default="both")
@options.hop
@click.option(
    "--calibration-audio",
    type=options.EXISTING_FOLDER,
    help="Calibrate on these recordings, not on replay.",
)
@click.option(
    "--force",
    is_flag=True,
    help="If the networks have changed, set aside what the model was taught.",
)
@options.as_json
def command(
    run: Path,
    model: Path,
    form: Any,
    hop: float,
    calibration_audio: Path | None,
    force: bool,
    as_json: bool,
) -> None:
    """Write a run as an INT8 model, in TFLite and ONNX."""
    from foil_edge.training.run_io import load_run
    from foil_edge_calibration.inputs import from_audio, from_replay
    from foil_edge_export.exporter import WRITERS, export

    gather = partial(from_audio, calibration_audio) if calibration_audio else from_replay
    manifest = export(
        load_run(folders.or_base(run, "run")),
        model,
        gather,
        list(WRITERS) if form == "both" else [form],
        hop,
        force,
    )
    if as_json:
        return options.print_json(manifest)
    options.print_table(
        ["expert", "network", "format", "mean cosine to float", "worst"],
        [
            (
                network.expert,
                network.name,
                name,
                f"{each.mean_cosine:.4f}",
                f"{each.worst_cosine:.4f}",
            )
            for network in manifest.networks
            for name, each in network.agreement.items()
        ],
    )
    same = ", ".join(
        f"{name} {percent:g}%" for name, percent in manifest.same_class_percent.items()
    )
    click.echo(f"The same class as float, on inputs kept from calibration: {same}.")
    show(f"Wrote {model}, calibrated on {manifest.calibration}.")
