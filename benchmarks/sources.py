"""Several sources in one process, and what the page costs. Linux only, on virtual microphones.

python benchmarks/sources.py share|unplug|page|soak [--model M]
"""

import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

import click
import numpy as np

from foil_edge import demo
from foil_edge.audio.frontend import RATE
from foil_edge.web.recent import KEPT_S

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from rigs.microphone import VirtualMic
from rigs.page import Served, chromium
from rigs.process import Running, children, resident_mb

NAMES = [f"mic{number}" for number in range(8)]
DEVICES = [word for name in NAMES for word in ("--device", name)]
SOUNDS = np.concatenate(
    [demo.clip(label, "2-kitchen", np.random.default_rng(0), 8) for label in demo.SOUNDS]
)

model_option = click.option(
    "--model", type=click.Path(exists=True, resolve_path=True), required=True
)
seconds_option = click.option("--seconds", default=64, show_default=True)


@contextmanager
def microphones() -> Iterator[tuple[VirtualMic, dict]]:
    """The first of NAMES, which has a plug of its own, and the options that a command needs."""
    with tempfile.TemporaryDirectory() as folder:
        first, rest = (VirtualMic(Path(folder, name), SOUNDS) for name in "ab")
        first.serve_as(rest, NAMES[0])
        with (rest.folder / ".asoundrc").open("r+") as config:
            own = config.readlines()[1]
            config.writelines(own.replace("pcm.usbmic", f"pcm.{name}") for name in NAMES[1:])
        yield first, {"env": rest.env, "cwd": folder}


def cpu_percent(pids: list[int], seconds: float) -> float:
    def used_s() -> float:
        tasks = (task for pid in pids for task in Path(f"/proc/{pid}/task").iterdir())
        return sum(int((task / "schedstat").read_text().split()[0]) for task in tasks) / 1e9

    before = used_s()
    time.sleep(seconds)
    return 100 * (used_s() - before) / seconds


def proportional_mb(pid: int) -> float:
    return int(Path(f"/proc/{pid}/smaps_rollup").read_text().split("Pss:")[1].split()[0]) / 1000


@click.group(help=__doc__)
def main() -> None:
    pass


@main.command()
@model_option
@seconds_option
def share(model: str, seconds: int) -> None:
    """Eight microphones in one process against eight processes, capture processes included."""
    apart = [("--device", name) for name in NAMES]
    for title, commands in (
        ("One process", [DEVICES]),
        ("One process, one shared device", [DEVICES[:2] * 8]),
        ("Eight processes", apart),
    ):
        with microphones() as (_, options), ExitStack() as stack:
            loops = []
            for devices in commands:
                running = Running("listen", "--model", model, *devices, **options)
                loops.append(stack.enter_context(running).pid)
                for _ in devices[::2]:
                    running.expect("status", state="listening")
            pids = loops + [child for pid in loops for child in children(pid)]
            print(
                f"{title}: {cpu_percent(pids, seconds):.2f}% of a core, "
                f"RSS {sum(map(resident_mb, pids)):.0f} MB "
                f"({sum(map(resident_mb, loops)):.0f} without capture), "
                f"PSS {sum(map(proportional_mb, pids)):.0f} MB"
            )


@main.command()
@model_option
@click.option("--cycles", default=100, show_default=True)
def unplug(model: str, cycles: int) -> None:
    """Unplug one of eight again and again. The others must score every hop."""
    with (
        microphones() as (mic, options),
        Running("listen", "--model", model, *DEVICES, "--scores", **options) as running,
    ):
        hop_s = running.expect("ready")["hop_s"]
        running.expect("scores", source=NAMES[0])
        for _ in range(cycles):
            mic.unplug()
            running.expect("status", source=NAMES[0], state="no_device")
            mic.restore()
            running.expect("status", source=NAMES[0], state="listening")
        running.stop()
    hops = lost = 0
    for name in NAMES[1:]:
        times_s = [line["time"] for line in running.of_type("scores") if line["source"] == name]
        hops, lost = hops + len(times_s), lost + round(times_s[-1] / hop_s) - len(times_s)
    gaps = sum(line["source"] != NAMES[0] for line in running.of_type("gap"))
    print(f"{cycles} cycles. The others scored {hops} hops, lost {lost}, and had {gaps} gaps.")
    if lost or gaps:
        raise click.ClickException("Another source was disturbed.")


@main.command()
@model_option
@seconds_option
@click.option("--sources", type=click.IntRange(1, 8), default=1, show_default=True)
def page(model: str, seconds: int, sources: int) -> None:
    """The listener's CPU time with no page open, and with one open in Chromium."""
    with (
        microphones() as (_, options),
        Served("listen", "--model", model, *DEVICES[: 2 * sources], **options) as served,
        chromium() as browser,
    ):
        closed = cpu_percent([served.pid], seconds)
        tab = browser.new_page()
        tab.goto(served.url)
        tab.locator(".source").first.wait_for()
        opened = cpu_percent([served.pid], seconds)
        print(f"Of a core: {closed:.2f}% with no page open, {opened:.2f}% with one")


@main.command()
@model_option
@click.option("--hours", type=click.FloatRange(0.5), default=24.0, show_default=True)
def soak(model: str, hours: float) -> None:
    """Audio as fast as it goes, with the page's requests after every 32 s of it."""
    pcm, period_s = np.rint(SOUNDS * 32767).astype("<i2").tobytes(), len(SOUNDS) / RATE
    arguments, memory_mb = ("listen", "--model", model, "--input", "-", "--rate", RATE), []
    with (
        tempfile.TemporaryDirectory() as folder,
        Served(*arguments, stdin=subprocess.PIPE, cwd=folder) as served,
    ):
        for _ in range(round(hours * 3600 / period_s)):
            served.process.stdin.write(pcm)
            served.api("live")
            events = served.api("events")["events"]
            if events and events[0]["has_audio"]:
                served.api("spectrogram", event=events[0]["id"])
            memory_mb.append(resident_mb(served.pid))
    settled_mb = memory_mb[round(3 * KEPT_S / period_s) :]
    print(
        f"{hours:g} h, {events[0]['id'] if events else 0} events. Memory: {settled_mb[0]:.1f} MB"
        f" once the ring is full, {settled_mb[-1]:.1f} at the end, {max(settled_mb):.1f} at most"
    )


if __name__ == "__main__":
    main()
