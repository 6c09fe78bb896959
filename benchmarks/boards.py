"""Print the table of estimates in docs/simulate.md. Nothing here is measured on a board.

python benchmarks/boards.py      # after `foil-edge pull`, the base is in it too
"""

from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory

from foil_edge.runtime.model import Model
from foil_edge.runtime.timing import DEFAULT_HOP_S
from foil_edge.starter import STARTER_MODEL
from foil_edge.storage.home import base_folder
from foil_edge.training.settings import Choices
from foil_edge_export.random_weights import export_random, random_run
from foil_edge_firmware_sim.board import Board, read_board
from foil_edge_firmware_sim.costs import estimate
from foil_edge_firmware_sim.device import Conditions
from foil_edge_firmware_sim.outcome import Outcome
from foil_edge_firmware_sim.simulation import simulate

HEADER = ("Model", "Board", "Threads", "Step, ms", "Load", "Start-up, s", "Memory, MB", "Fits")


def models(folder: Path) -> Iterator[tuple[str, Model]]:
    if base := base_folder("model"):
        yield "The base", Model(base)
    yield "Starter", Model(STARTER_MODEL)
    for preset in ("small", "paper"):
        export_random(random_run(Choices(preset)), folder / preset, ["tflite"], DEFAULT_HOP_S)
        model = Model(folder / preset)
        yield f"`{preset}`", model
    # A student is as large as its teacher's first network.
    export_random(random_run(Choices("paper"), 1), folder / "one", ["tflite"], DEFAULT_HOP_S)
    yield "Student of `paper`", Model(folder / "one")


def outcomes(model: Model, board: Board) -> Iterator[Outcome]:
    """On one thread, and on all cores if that is too few."""
    for threads in (1, board.cores):
        outcome, _ = simulate(model, estimate(model, board, threads), Conditions(board))
        yield outcome
        if outcome.fits:
            return


def verdict(outcome: Outcome) -> str:
    if outcome.advice is None:
        return "yes"
    hop_s, width = outcome.advice.hop_s, outcome.advice.student_width
    cures = [f"a {hop_s} s hop"] * bool(hop_s) + [f"width {width}"] * bool(width)
    return f"no: try {' or '.join(cures)}" if cures else "no"


def print_row(*cells: object) -> None:
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def main() -> None:
    print_row(*HEADER)
    print("|---" * len(HEADER) + "|")
    with TemporaryDirectory() as folder:
        for title, model in models(Path(folder)):
            for name in ("zero2", "pi4", "pi5"):
                for each in outcomes(model, read_board(name)):
                    print_row(
                        title,
                        f"`{name}`",
                        each.threads,
                        f"{each.step_ms:.1f}",
                        f"{each.load:.0%}",
                        f"{each.start_up_s:.2f}",
                        round(each.memory_bytes / 1e6),
                        verdict(each),
                    )


if __name__ == "__main__":
    main()
