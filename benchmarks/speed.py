"""CPU time a hop: `foil-edge listen` beside the stock pipelines, on the same weights. Linux only.

python benchmarks/speed.py [CASE...] [--threads 1 2]
python benchmarks/speed.py base [--model M]      # after `foil-edge pull`; M is trained from it

All take turns on the same busy 48 kHz stereo audio, a hop at a time, and all pay for resampling,
the front end and the classifier. `listen` is the real command in its own process, fed through a
pipe, scoring and printing every hop. Times count every thread, so threads that spin are paid for.
"""

import argparse
import json
import os
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

os.environ.update(OPENBLAS_NUM_THREADS="1", CUDA_VISIBLE_DEVICES="")

import numpy as np
import soxr
import torch
from peers import INT8, NAMES, Embed, Peers
from yamnet import Yamnet

from foil_edge import Model
from foil_edge.audio.downmix import Downmixer
from foil_edge.audio.frontend import Floats
from foil_edge.audio.resample import Resampler
from foil_edge.runtime.stream import Stream
from foil_edge.storage.home import base_folder
from foil_edge.training.run import FloatScorer, Run
from foil_edge.training.run_io import load_run
from foil_edge.training.settings import Choices
from foil_edge_calibration.extremes import extremes
from foil_edge_export.random_weights import export_random, random_run

RATE = 48_000
ROUNDS, TURN_S = 9, 0.1

Hop = Callable[[bytes], object]


@dataclass(frozen=True)
class Case:
    preset: str
    domains: int  # that the peers run
    listening: tuple[tuple[str, int, float], ...]  # a title, the domains that listen runs, the hop


CASES = {
    "paper": Case("paper", 1, (("hop 0.32 s", 1, 0.32), ("hop 0.64 s", 1, 0.64))),
    "paper-3": Case("paper", 3, (("five networks", 3, 0.32), ("their student", 1, 0.32))),
    "small": Case("small", 3, (("five networks", 3, 0.32), ("their student", 1, 0.32))),
    "small-6": Case("small", 6, (("eleven networks", 6, 0.32), ("their student", 1, 0.32))),
}


class Stock:
    """Slides a window over the samples, and computes all of it every hop."""

    def __init__(self, run: Run, networks: list[Embed]) -> None:
        self._scorer, self._networks, self._resampler = FloatScorer(run), networks, Resampler(RATE)
        self._downmixer = Downmixer(RATE)
        self._samples: Floats = np.zeros(run.front_end.samples_in(run.window_s), np.float32)

    def __call__(self, pcm: bytes) -> object:
        new = self._resampler.push(
            self._downmixer.push(np.frombuffer(pcm, np.int16).reshape(-1, 2))
        )
        self._samples = np.concatenate((self._samples[len(new) :], new))
        window = self._scorer.front_end.log_mel(self._samples)
        return self._networks and self._scorer.predict([embed(window) for embed in self._networks])


def busy(hop_s: float) -> bytes:
    return (
        np.random.default_rng(0)
        .normal(0, 3000, (round(hop_s * RATE), 2))
        .astype(np.int16)
        .tobytes()
    )


def cpu_s(pid: int) -> float:
    """Of all of a process's threads, to the nanosecond."""
    return (
        sum(
            int(path.read_text().split()[0])
            for path in Path(f"/proc/{pid}/task").glob("*/schedstat")
        )
        / 1e9
    )


@contextmanager
def listening(
    model: Path, backend: str, threads: int, hop_s: float
) -> Iterator[tuple[Hop, Callable[[], float]]]:
    flags = f"--backend {backend} --threads {threads} --input - --rate {RATE} --channels 2"
    command = [
        sys.executable,
        "-m",
        "foil_edge",
        "listen",
        "--model",
        model,
        *flags.split(),
        "--scores",
        "--json",
    ]
    with subprocess.Popen(
        command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL
    ) as process:

        def hop(pcm: bytes) -> None:
            process.stdin.write(pcm)
            process.stdin.flush()
            while json.loads(process.stdout.readline())["type"] != "scores":
                pass

        process.stdin.write(busy(hop_s / 2))  # the resampler and the front end hold a little back
        yield hop, lambda: cpu_s(process.pid)
        process.kill()


def race(entrants: dict[str, tuple[Hop, Callable[[], float], float]]) -> dict[str, float]:
    """The median over rounds of each entrant's CPU milliseconds a hop."""
    turns: dict[str, list[float]] = {name: [] for name in entrants}
    for _ in range(ROUNDS):
        for name, (hop, clock, hop_s) in entrants.items():
            hop(pcm := busy(hop_s))
            time.sleep(0.01)  # lets the last entrant's threads settle
            start, began, hops = clock(), time.perf_counter(), 0
            while time.perf_counter() - began < TURN_S:
                hop(pcm)
                hops += 1
            time.sleep(0.01)
            turns[name].append(1000 * (clock() - start) / hops)
    return {name: median(each) for name, each in turns.items()}


def measure_base(model: Path | None, work: Path) -> None:
    """The pulled base, or a model trained from it, beside stock CNN14 and its own stock forms."""
    base, cnn14 = load_run(base_folder("run")), random_run(Choices("paper"), 1)
    torch.set_num_threads(1)
    entrants, loaded = {}, {}
    for title, run in ("CNN14", cnn14), (base.started_from, base):
        windows = extremes(run.front_end, run.window_s, np.random.default_rng(0))
        loaded = Peers(*run.backbones.values(), windows, work / title).load(1)
        for peer in INT8 if run is cnn14 else NAMES:
            entrants[f"{title}, {peer}"] = Stock(run, [loaded[peer]]), time.process_time, 0.32
    yamnet, downmixer = Yamnet(), Downmixer(RATE)
    resampler = soxr.ResampleStream(RATE, Yamnet.RATE, 1)

    def yamnet_hop(pcm: bytes) -> object:
        mono = downmixer.push(np.frombuffer(pcm, np.int16).reshape(-1, 2))
        return yamnet.push(resampler.resample_chunk(np.ascontiguousarray(mono)))

    entrants["YAMNet INT8, a patch every 0.48 s"] = yamnet_hop, time.process_time, 0.32
    with ExitStack() as stack:
        for title, folder in {"the base": base_folder("model"), "a model from it": model}.items():
            if not folder:
                continue
            for backend in "litert", "onnx":
                process = stack.enter_context(listening(folder, backend, 1, 0.32))
                entrants[f"listen, {title}, {backend}"] = (*process, 0.32)
        costs = race(entrants)
    best = min(costs[f"CNN14, {peer}"] for peer in INT8)
    print("CPU ms for a hop of 0.32 s and for a second, and the best stock INT8 CNN14 over it")
    for entrant, cost in costs.items():
        print(f"  {entrant:<44}{cost:9.3f}{cost / 0.32:9.2f}{best / cost:8.2f}x")

    window = windows[1]
    step = partial(Stream(Model(base_folder("model"))).step, window[:32])
    networks = {name: partial(embed, window) for name, embed in loaded.items()} | {"our step": step}
    costs = race({n: (lambda _, f=f: f(), time.process_time, 0.32) for n, f in networks.items()})
    print("The network alone: CPU ms, and times our step")
    for entrant, cost in costs.items():
        print(f"  {entrant:<44}{cost:9.3f}{cost / costs['our step']:8.2f}x", flush=True)


def measure(name: str, thread_counts: list[int], work: Path) -> None:
    case = CASES[name]
    run = random_run(Choices(case.preset), case.domains)
    windows = extremes(run.front_end, run.window_s, np.random.default_rng(0))
    peers = [Peers(member.network, windows, work / each) for each, member in run.networks.items()]
    for title, domains, hop_s in case.listening:
        export_random(
            random_run(Choices(case.preset), domains), work / title, ["tflite", "onnx"], hop_s
        )
    for threads in thread_counts:
        torch.set_num_threads(threads)
        loaded = [peer.load(threads) for peer in peers]
        stock = {peer: [each[peer] for each in loaded] for peer in NAMES} | {
            "(their front end alone)": []
        }
        entrants = {
            peer: (Stock(run, networks), time.process_time, 0.32)
            for peer, networks in stock.items()
        }
        with ExitStack() as stack:
            for title, _, hop_s in case.listening:
                for backend in "litert", "onnx":
                    process = stack.enter_context(listening(work / title, backend, threads, hop_s))
                    entrants[f"listen, {title}, {backend}"] = (*process, hop_s)
            costs = race(entrants)
        best = min(costs[peer] for peer in INT8)
        print(f"\n{name}, threads {threads}: CPU ms a hop, and the best stock INT8 over it")
        for entrant, cost in costs.items():
            print(f"  {entrant:<40}{cost:9.3f}{best / cost:8.2f}x", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description="CPU time a hop, beside the stock pipelines.")
    parser.add_argument("cases", nargs="*", default=list(CASES), help=", ".join([*CASES, "base"]))
    parser.add_argument("--threads", type=int, nargs="+", default=[1, 2])
    parser.add_argument("--model", type=Path, help="for the case `base`")
    given = parser.parse_args()
    for each in given.cases:
        with TemporaryDirectory() as folder:
            if each == "base":
                measure_base(given.model, Path(folder))
            else:
                measure(each, given.threads, Path(folder))
