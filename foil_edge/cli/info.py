from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from foil_edge.cli import folders, options
from foil_edge.console import show

if TYPE_CHECKING:
    from foil_edge.runtime.manifest import Manifest
    from foil_edge.storage.formats import Format
    from foil_edge.training.run_io import RunManifest

MOST_CLASSES = 30


@click.command("info")
@click.argument("folder", type=click.Path(path_type=Path), required=False)
@options.as_json
def command(folder: Path | None, as_json: bool) -> None:
    """Describe a run or a model, and verify its checksums.

    FOLDER is foil-model, or else foil-run, or else the base or the starter.
    For a clip that `listen` saved, give its file.
    """
    import msgspec

    from foil_edge.storage.files import checked, files_in

    if folder and folder.is_file():
        return _show_clip(folder, as_json)
    if not folder and not options.DEFAULT_MODEL.exists() and options.DEFAULT_RUN.exists():
        folder = options.DEFAULT_RUN
    folder = folders.model_folder(folder)
    form = _format_of(folder)
    manifest = form.read(folder)
    size_bytes = sum(checked(folder, file).stat().st_size for file in set(files_in(manifest)))
    if as_json:
        about = {"kind": form.noun, "folder": str(folder), "size_bytes": size_bytes}
        about["classes"] = manifest.classes
        return options.print_json(about | msgspec.structs.asdict(manifest))
    show(
        f"{folder}: a {form.noun} of format {manifest.version}, "
        f"{size_bytes / 1e6:.1f} MB. Every file matches its checksum."
    )
    (_show_run if form.noun == "run" else _show_model)(manifest)
    if manifest.history:
        click.echo()
        steps = [(step.action, step.time) for step in reversed(manifest.history)]
        options.print_table(["steps that can be undone, newest first", "time"], steps)


def _show_clip(path: Path, as_json: bool) -> None:
    import msgspec

    from foil_edge.data.saved_clips import read_note

    if not (note := read_note(path)):
        raise click.UsageError(f"{path} is no run, no model, and no clip that `listen` saved.")
    if as_json:
        about = {"kind": "clip", "file": str(path)}
        return options.print_json(about | msgspec.structs.asdict(note))
    source = f", in {note.source}" if note.source else ""
    show(f"{path}: heard as {note.label} with a score of {note.score:.0%}, at {note.time}{source}.")


def _format_of(folder: Path) -> "Format[Any]":
    """Only a run needs torch."""
    from foil_edge.errors import FoilError
    from foil_edge.runtime.manifest import MODEL_FORMAT

    if MODEL_FORMAT.holds(folder):
        return MODEL_FORMAT
    if not (folder / "run.json").exists():
        raise FoilError(f"There is no run or model in {folder}: it has no run.json or model.json.")
    from foil_edge.training.run_io import RUN_FORMAT

    return RUN_FORMAT


def _show_classes(classes: list[str]) -> None:
    more = ", ... (--json lists all)" if len(classes) > MOST_CLASSES else ""
    click.echo(f"Classes ({len(classes)}): {', '.join(classes[:MOST_CLASSES])}{more}\n")


def _show_run(run: "RunManifest") -> None:
    settings = run.settings
    origin = f"{run.origin} ({run.started_from})" if run.started_from else run.origin
    click.echo(
        f"Origin {origin}, preset {settings.preset}, recipe {settings.recipe}, "
        f"window {settings.window_s:g} s, seed {settings.seed}."
    )
    _show_classes(run.classes)
    options.print_table(
        ["domain", "clips", "held-out macro %"],
        [
            (
                domain.name,
                "imported" if domain.imported else str(domain.clips),
                f"{score['macro']:.1f}" if (score := domain.held_out_accuracy) else "-",
            )
            for domain in run.domains
        ],
    )
    click.echo()
    options.print_table(
        ["expert", "network", "kind", "width", "MB"],
        [
            (
                each.expert,
                name,
                each.dimensions.architecture,
                str(each.dimensions.width),
                f"{each.file.size_bytes / 1e6:.2f}",
            )
            for name, each in run.networks.items()
        ],
    )


def _show_model(model: "Manifest") -> None:
    click.echo(
        f"Window {model.window_s:g} s, hop {model.hop_s:g} s. INT8 in "
        f"{' and '.join(model.classifier.files)}, calibrated on {model.calibration}."
    )
    _show_classes(model.classes)
    if model.taught:
        taught, vetoed = (
            ", ".join(n) or "none" for n in (model.taught.detected, model.taught.vetoed)
        )
        show(f"Taught clips of: {taught}. Taught false alarms of: {vetoed}.\n")
    options.print_table(
        ["expert", "network", "streams", "weights MB", "MMAC a hop", "worst cosine"],
        [
            (
                network.expert,
                network.name,
                "yes" if network.step else "no",
                f"{network.window.weight_bytes / 1e6:.2f}",
                f"{network.each_hop.macs / 1e6:.1f}",
                f"{min(each.worst_cosine for each in network.agreement.values()):.4f}",
            )
            for network in model.networks
        ],
    )
