"""`foil-edge simulate`."""

import math
from pathlib import Path
from typing import TYPE_CHECKING

import click

from foil_edge.cli import folders, options

if TYPE_CHECKING:
    from foil_edge_firmware_sim.board import Board
    from foil_edge_firmware_sim.micro import Footprint, MicroOutcome
    from foil_edge_firmware_sim.outcome import Advice, Outcome


def _refuse(reason: str, *names: str) -> None:
    """Refuse any of these options that was given."""
    for name in names:
        if options.was_given(name):
            raise click.UsageError(f"--{name.replace('_', '-')} does not go with {reason}.")


@click.command("simulate")
@options.model
@click.option(
    "--board",
    "board_name",
    metavar="NAME",
    required=True,
    help="zero2, pi4, pi5 or a TOML file like theirs; or micro, to run TFLite Micro.",
)
@click.option(
    "--input",
    "recording",
    type=options.EXISTING_FILE,
    help="What the microphone hears.  [default: 30 s of sounds, with no pause]",
)
@click.option(
    "--profile", type=options.EXISTING_FILE, help="What `bench --json` printed on the board."
)
@click.option(
    "--throttle-after",
    type=click.FloatRange(0),
    metavar="S",
    help="From this second on, the board is hot and runs at its lowest clock.",
)
@click.option("--seed", type=click.IntRange(0, 2**32 - 1), default=0, help="Of the jitter.")
@click.option(
    "--plot",
    type=click.Path(dir_okay=False, path_type=Path),
    help="Draw the timeline in this PNG, SVG or PDF file.",
)
@options.backend
@options.threads
@options.as_json
def command(
    model: Path | None,
    board_name: str,
    recording: Path | None,
    profile: Path | None,
    throttle_after: float | None,
    seed: int,
    plot: Path | None,
    backend: str | None,
    threads: int,
    as_json: bool,
) -> None:
    """Tell whether a model would keep up on a board, without the board."""
    if board_name.lower() == "micro":
        _refuse("--board micro", "profile", "throttle_after", "seed", "plot", "backend", "threads")
        from foil_edge_firmware_sim.micro import check_micro

        checked = check_micro(folders.model_folder(model), recording)
        return options.print_json(checked) if as_json else _show_micro(checked)

    from foil_edge.runtime.model import Model
    from foil_edge_firmware_sim.board import read_board
    from foil_edge_firmware_sim.costs import estimate, measured
    from foil_edge_firmware_sim.device import Conditions
    from foil_edge_firmware_sim.simulation import simulate

    if profile:
        _refuse("--profile, which has its own", "backend", "threads")
    if throttle_after is not None and math.isnan(throttle_after):
        raise click.UsageError("--throttle-after must be a number.")
    if plot:
        from foil_edge_firmware_sim.plot import check_suffix, draw

        check_suffix(plot)
    board, loaded = read_board(board_name), Model(folders.model_folder(model), backend)
    costs = measured(loaded, board, profile) if profile else estimate(loaded, board, threads)
    conditions = Conditions(board, seed, math.inf if throttle_after is None else throttle_after)
    outcome, trace = simulate(loaded, costs, conditions, recording)
    if plot:
        draw(outcome, trace, _headline(outcome, board), plot)
    if as_json:
        options.print_json(outcome)
    else:
        _show(outcome, board)


def _headline(outcome: "Outcome", board: "Board") -> str:
    answer = f"{board.title}: the model {'fits' if outcome.fits else 'does not fit'}."
    if outcome.measured_on is None:
        return f"{answer} This is estimated from published speeds, not measured."
    elsewhere = "" if outcome.measured_on == board.machine else ", which is not this board"
    return f"{answer} The times were measured on {outcome.measured_on}{elsewhere}."


def _advice_lines(advice: "Advice") -> list[str]:
    lines = []
    if advice.hop_s:
        lines.append(f"A longer hop would fit: foil-edge export --int8 --hop {advice.hop_s:g}")
    if advice.student_width:
        lines.append(
            f"A student would fit: foil-edge distill --width {advice.student_width} --out student"
        )
    return lines or ["No hop and no student would fit."]


def _show(outcome: "Outcome", board: "Board") -> None:
    from foil_edge.console import printable

    advice = _advice_lines(outcome.advice) if outcome.advice else []
    for line in (_headline(outcome, board), *outcome.problems, *advice):
        click.echo(printable(line))
    delay = f", reported within {outcome.event_delay_s:.2f} s" if outcome.events else ""
    options.print_table(
        ["", f"{outcome.audio_s:.1f} s of audio, threads {outcome.threads}"],
        [
            ("Load", f"{outcome.load:.1%}"),
            ("Step", f"{outcome.step_ms:.1f} ms of {1000 * outcome.hop_s:.0f}"),
            ("Start-up", f"{outcome.start_up_s:.2f} s"),
            ("Deadline misses", str(outcome.deadline_misses)),
            ("Lost audio", f"{outcome.lost_s:.2f} s"),
            ("Buffer peak", f"{outcome.buffer_peak_s:.2f} s"),
            ("Memory", f"{outcome.memory_bytes / 1e6:.0f} MB of {outcome.free_bytes / 1e6:.0f}"),
            ("Events", f"{outcome.events}{delay}"),
            *(
                (f"Expert {printable(name)}", f"{share:.0%} of the work")
                for name, share in outcome.expert_shares.items()
            ),
        ],
    )


def _show_micro(outcome: "MicroOutcome") -> None:
    rows: list[tuple[str, Footprint | MicroOutcome]] = [(g.name, g) for g in outcome.graphs]
    options.print_table(
        ["", "flash kB", "arena kB", "state kB"],
        [
            (
                name,
                *(f"{n / 1000:.1f}" for n in (row.flash_bytes, row.arena_bytes, row.state_bytes)),
            )
            for name, row in (*rows, ("all", outcome))
        ],
    )
    click.echo(
        f"Operators: {', '.join(outcome.operators)}.\n"
        f"Probabilities differ from LiteRT's by up to {outcome.stream_difference:.4f} streaming, "
        f"and {outcome.window_difference:.4f} on whole windows.\n"
        "TFLite Micro ran on this machine, so this says nothing of speed. The log-mel front end "
        "is not part of the graphs or of these sizes: firmware must bring its own."
    )
