"""What each piece of `listen` costs on a board: estimated from sizes, or measured by `bench`."""

from dataclasses import dataclass, replace
from pathlib import Path

import msgspec

from foil_edge.config import MAX_BYTES
from foil_edge.errors import FoilError
from foil_edge.runtime.latency import Cost, Profile
from foil_edge.runtime.manifest import StoredGraph
from foil_edge.runtime.model import Model
from foil_edge_firmware_sim.board import Board

# Measured on one AMD EPYC core with this 7-Zip rating, and scaled by the board's.
REFERENCE_MIPS = 5000
FRONT_END_S = 0.00027  # for a second of audio
CALL_S = 0.00003  # to run any graph
# These two are for a block of a 48 kHz stereo microphone. `bench` never sleeps, so it sees neither.
CAPTURE_S = 0.00065  # reading, sending and resampling
WAKE_S = 0.0005  # the loop's start from cold caches

# Memory, measured on x86-64: `listen`'s private bytes without weights, and its copies of a weight.
RUNTIME_BYTES = {"litert": (22_000_000, 1.0), "onnx": (31_000_000, 1.4)}
SHARED_BYTES = 42_000_000  # the libraries' code and the capture process

SLOW_SHARE = 0.01  # of steps take the p99
SLOW_FACTOR = 1.5  # assumed of the p99, until it is measured


@dataclass(frozen=True)
class Part:
    name: str
    step_s: float
    slow_step_s: float
    window_s: float

    def times(self, factor: float) -> "Part":
        return Part(
            self.name, self.step_s * factor, self.slow_step_s * factor, self.window_s * factor
        )


@dataclass(frozen=True)
class Costs:
    networks: list[Part]  # in the model's order
    classifier: Part
    front_end_s: float  # for a second of audio
    capture_s: float  # for a block
    wake_s: float  # for a block
    memory_bytes: int
    threads: int
    measured_on: str | None = None


def estimate(model: Model, board: Board, threads: int) -> Costs:
    """From the sizes in the model's manifest."""
    if threads > board.cores:
        raise FoilError(f"{board.title} has {board.cores} cores, too few for {threads} threads.")
    slowness = REFERENCE_MIPS / board.core_mips

    def seconds(graph: StoredGraph) -> float:
        # A sum, not the larger of the two: the first layers wait for the arithmetic and the last
        # for their weights, which no board's cache keeps from one hop to the next.
        computing_s = graph.macs / (board.core_gmac_per_s * 1e9 * threads)
        return CALL_S * slowness + computing_s + graph.weight_bytes / (board.memory_mb_per_s * 1e6)

    def part(name: str, step: StoredGraph, window: StoredGraph) -> Part:
        return Part(name, seconds(step), SLOW_FACTOR * seconds(step), seconds(window))

    networks, classifier = model.manifest.networks, model.manifest.classifier
    weight_bytes = classifier.weight_bytes + sum(each.window.weight_bytes for each in networks)
    base_bytes, copies = RUNTIME_BYTES[model.backend]
    return Costs(
        networks=[part(each.name, each.each_hop, each.window) for each in networks],
        classifier=part("classifier", classifier, classifier),
        front_end_s=FRONT_END_S * slowness,
        capture_s=CAPTURE_S * slowness,
        wake_s=WAKE_S * slowness,
        memory_bytes=SHARED_BYTES + base_bytes + round(copies * weight_bytes),
        threads=threads,
    )


def _read_profile(path: Path) -> Profile:
    with path.open("rb") as file:
        text = file.read(MAX_BYTES)
    try:
        return msgspec.json.decode(text, type=Profile)
    except (msgspec.DecodeError, UnicodeDecodeError) as error:
        raise FoilError(f"{path} is not what `foil-edge bench --json` prints: {error}") from None


def measured(model: Model, board: Board, path: Path) -> Costs:
    """The estimate, with all that the profile at `path` has measured in its place."""
    profile = _read_profile(path)
    timed = {
        (cost.name, cost.macs, cost.window_macs): cost
        for expert in profile.experts
        for cost in expert.networks
    }
    wanted = [(each.name, each.each_hop.macs, each.window.macs) for each in model.manifest.networks]
    if set(wanted) != set(timed) or profile.hop_s != model.hop_s:
        raise FoilError(
            f"{path} times other networks, or another hop, than {model.folder} has. "
            "Run `foil-edge bench --json` on this model."
        )
    if profile.threads < 1 or (profile.memory_bytes or 0) < 0:
        raise FoilError(f"{path} is damaged: its threads or its memory are out of range.")

    def part(cost: Cost) -> Part:
        times_ms = cost.p50_ms, cost.p99_ms, cost.window_p50_ms
        if not all(0 < ms < 1e9 for ms in times_ms):
            raise FoilError(f"{path} is damaged: a time of {cost.name!r} is out of range.")
        return Part(cost.name, *(ms / 1000 for ms in times_ms))

    costs = estimate(model, board, profile.threads)
    if profile.memory_bytes:
        costs = replace(costs, memory_bytes=SHARED_BYTES + profile.memory_bytes)
    return replace(
        costs,
        networks=[part(timed[key]) for key in wanted],
        classifier=part(profile.classifier),
        front_end_s=part(profile.frontend).step_s / profile.hop_s,
        measured_on=profile.machine,
    )
