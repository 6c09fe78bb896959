from pathlib import Path
from typing import TYPE_CHECKING

import click

from foil_edge.cli import folders, options

if TYPE_CHECKING:
    from foil_edge.runtime.latency import Profile


@click.command("bench")
@options.model
@click.option(
    "--preset", type=options.PRESET, help="Time three domains of this size, with random weights."
)
@options.hop
@options.backend
@options.threads
@options.as_json
def command(
    model: Path | None,
    preset: str | None,
    hop: float,
    backend: str | None,
    threads: int,
    as_json: bool,
) -> None:
    """Time each expert on this machine, streaming and on whole windows."""
    from foil_edge.runtime.latency import profile
    from foil_edge.runtime.model import Model

    if preset and model:
        raise click.UsageError("Give --model or --preset, not both.")
    if not preset and options.was_given("hop"):
        raise click.UsageError("A model's hop is set by export. --hop goes with --preset.")
    if preset:
        from foil_edge_export.preset_timing import profile_preset

        result = profile_preset(preset, hop, backend or "litert", threads)
    else:
        result = profile(Model(folders.model_folder(model), backend, threads))
    if as_json:
        options.print_json(result)
    else:
        _show(result)


def _show(result: "Profile") -> None:
    parts = [
        (part, part is not expert)
        for expert in result.experts
        for part in (expert, *expert.networks)
    ]
    options.print_table(
        [
            "",
            "MB",
            "step\np50 ms",
            "step\np99 ms",
            "step\nMMAC",
            "window\np50 ms",
            "window\np99 ms",
            "window\nMMAC",
        ],
        [
            (
                "  " * inner + part.name,
                f"{part.size_bytes / 1e6:.2f}",
                *(f"{ms:.3f}" for ms in (part.p50_ms, part.p99_ms)),
                f"{part.macs / 1e6:.1f}",
                *(f"{ms:.3f}" for ms in (part.window_p50_ms, part.window_p99_ms)),
                f"{part.window_macs / 1e6:.1f}",
            )
            for part, inner in (*parts, (result.frontend, False), (result.classifier, False))
        ],
    )
    click.echo(
        f"Real-time factor at a {result.hop_s:g} s hop: {result.real_time_factor:.4f} streaming, "
        f"{result.window_real_time_factor:.4f} on whole windows. Under 1 keeps up."
    )
    if result.memory_bytes:
        click.echo(f"Private memory while streaming: {result.memory_bytes / 1e6:.0f} MB.")
    weights = ", seeded random weights" if result.random_weights else ""
    click.echo(
        f"Measured on this {result.machine} machine: {result.backend}, "
        f"threads {result.threads}{weights}."
    )
