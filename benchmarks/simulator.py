"""Does `simulate`, given a profile from this machine, predict the real `listen`?

    python benchmarks/simulator.py

Each model is timed by `bench`, simulated, and then run on the virtual microphone with the same
audio. It exits with 1 if a prediction is wrong. The real load is processor time, so the comparison
holds only on a quiet machine, where `listen` does not wait for a core.
"""

import json
import os
import platform
import shutil
import sys
import time
from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory

import click
import msgspec
import numpy as np
from numpy.typing import NDArray

from foil_edge.audio.frontend import RATE
from foil_edge.audio.wav import write_wav
from foil_edge.runtime.manifest import MODEL_FORMAT
from foil_edge.runtime.timing import DEFAULT_HOP_S
from foil_edge.starter import STARTER_MODEL
from foil_edge.training.settings import Choices
from foil_edge_export.random_weights import export_random, random_run
from foil_edge_firmware_sim.board import read_board
from foil_edge_firmware_sim.costs import REFERENCE_MIPS
from foil_edge_firmware_sim.sounds import busy_audio

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from rigs.microphone import VirtualMic
from rigs.process import Running, children
from support import foil_json

LISTEN_S = 20
TOLERANCE = 0.2


def models(folder: Path) -> Iterator[tuple[str, Path]]:
    """The last two are four domains at width 48, the last made to rerun its window each hop."""
    yield "Starter", STARTER_MODEL
    fitting, heavy = folder / "streaming", folder / "whole"
    run = random_run(Choices(window=32, sizes={"width": 48}), domains=4)
    export_random(run, fitting, ["tflite"], DEFAULT_HOP_S)
    yield "Streaming", fitting
    manifest = MODEL_FORMAT.read(shutil.copytree(fitting, heavy))
    networks = [msgspec.structs.replace(network, step=None) for network in manifest.networks]
    manifest = msgspec.structs.replace(manifest, networks=networks)
    (heavy / MODEL_FORMAT.manifest_name).write_bytes(msgspec.json.encode(manifest))
    yield "Whole windows", heavy


def write_board(path: Path, mips: float) -> None:
    """This machine. The profile replaces the speeds that are left as a Pi's."""
    fields = msgspec.structs.asdict(read_board("pi5"))
    fields |= {"machine": platform.machine(), "cores": os.cpu_count(), "core_mips": mips}
    path.write_text("".join(f"{name} = {json.dumps(value)}\n" for name, value in fields.items()))


def scheduled_s(pids: list[int]) -> NDArray[np.float64]:
    """The time that these processes have run, and the time that they have waited for a core."""
    threads = (path for pid in pids for path in Path(f"/proc/{pid}/task").glob("*/schedstat"))
    return sum(np.loadtxt(path)[:2] for path in threads) / 1e9


def listen(model: Path, microphone: VirtualMic) -> tuple[float, float, float]:
    """The load of `listen` and its capture, their share of waiting, and the seconds lost."""
    arguments = "listen", "--model", model, "--device", microphone.name
    with Running(*arguments, env=microphone.env) as run:
        run.expect("status", state="listening")
        pids = [run.pid, *children(run.pid)]
        before_s = scheduled_s(pids)
        time.sleep(LISTEN_S)
        load, waiting = (scheduled_s(pids) - before_s) / LISTEN_S
        run.process.terminate()
        run.finish()
    return load, waiting, sum(gap["lost_s"] for gap in run.of_type("gap"))


@click.command()
@click.option("--mips", default=REFERENCE_MIPS, help="The rating that `7za b -mmt1` gives here.")
def main(mips: float) -> None:
    right, fits = True, []
    with TemporaryDirectory() as name:
        folder = Path(name)
        sound, board, profile = folder / "busy.wav", folder / "here.toml", folder / "profile.json"
        samples = np.concatenate(busy_audio())[: LISTEN_S * RATE]
        write_wav(sound, samples.astype(np.float64))
        write_board(board, mips)
        microphone = VirtualMic(folder / "microphone", samples)
        for title, model in models(folder):
            profile.write_text(json.dumps(foil_json("bench", "--model", model)[0]))
            load, waiting, lost_s = listen(model, microphone)
            (predicted,) = foil_json(
                "simulate", "--model", model, "--board", board, "--profile", profile,
                "--input", sound,
            )  # fmt: skip
            error = predicted["load"] / load - 1
            right &= bool(predicted["lost_s"]) == bool(lost_s)
            right &= abs(error) <= TOLERANCE
            fits.append(not lost_s)
            click.echo(
                f"{title}: load {predicted['load']:.2%} predicted, {load:.2%} real ({error:+.0%}); "
                f"lost {predicted['lost_s']:.1f} s predicted, {lost_s:.1f} s real. "
                f"It waited for a core {waiting:.1%} of the time."
            )
    if fits != [True, True, False]:
        raise click.ClickException("Only the last model should lose audio here.")
    if not right:
        raise click.ClickException("A prediction is wrong.")


if __name__ == "__main__":
    main()
