"""How long each part of a model takes on this machine."""

import platform
import time
from collections.abc import Callable, Sequence
from functools import partial

import msgspec
import numpy as np
from numpy.typing import NDArray

from foil_edge.audio.frontend import LogMelStream
from foil_edge.runtime.backends import run_whole
from foil_edge.runtime.manifest import StoredNetwork
from foil_edge.runtime.memory import private_memory_bytes
from foil_edge.runtime.model import Model
from foil_edge.runtime.stream import Stream

WARM_UP, LEAST_ROUNDS, MOST_ROUNDS = 2, 20, 2000


class Cost(msgspec.Struct, kw_only=True):
    """Of one streaming step, and of one whole window."""

    name: str
    p50_ms: float
    p99_ms: float
    macs: int
    window_p50_ms: float
    window_p99_ms: float
    window_macs: int
    size_bytes: int


class ExpertCost(Cost, kw_only=True):
    networks: list[Cost]


class Profile(msgspec.Struct, kw_only=True):
    experts: list[ExpertCost]
    frontend: Cost
    classifier: Cost
    real_time_factor: float  # seconds of work for a second of audio
    window_real_time_factor: float
    memory_bytes: int | None  # private and resident while streaming, where the system tells
    hop_s: float
    backend: str
    threads: int
    machine: str
    random_weights: bool = False


def _time(parts: Sequence[Callable[[], object]], seconds: float) -> NDArray[np.float64]:
    """Milliseconds, (rounds, parts). The parts take turns, so they share the caches as in use."""
    rounds: list[NDArray[np.float64]] = []
    deadline = time.perf_counter() + seconds
    while len(rounds) < LEAST_ROUNDS or (
        len(rounds) < MOST_ROUNDS and time.perf_counter() < deadline
    ):
        marks = [time.perf_counter()]
        for part in parts:
            part()
            marks.append(time.perf_counter())
        rounds.append(1000 * np.diff(marks))
    return np.array(rounds[WARM_UP:])


def profile(model: Model, seconds: float = 2.0) -> Profile:
    """Time streaming for about `seconds`, and whole windows for as long."""
    front_end, rng = model.front_end, np.random.default_rng(0)
    audio = rng.normal(0, 0.1, front_end.samples_in(model.window_s)).astype(np.float32)
    hop_frames, window = front_end.frames_in(model.hop_s), front_end.log_mel(audio)
    hop_log_mel = partial(LogMelStream(front_end).push, audio[: front_end.samples_in(model.hop_s)])
    stream, networks, classifier = Stream(model), model.manifest.networks, model.manifest.classifier
    classify = partial(model.logits, stream.step(window[:hop_frames]))
    steps = [partial(state.step, window[:hop_frames]) for state in stream.states]
    step_ms = _time([*steps, hop_log_mel, classify], seconds)
    memory_bytes = private_memory_bytes()
    wholes = [partial(run_whole, session, window) for session in model.window_sessions]
    window_ms = _time([*wholes, partial(front_end.log_mel, audio), classify], seconds)

    def cost(name: str, parts: list[int], graphs: Sequence[StoredNetwork] = ()) -> Cost:
        step, whole = (
            np.percentile(ms[:, parts].sum(1), [50, 99]).round(4).tolist()
            for ms in (step_ms, window_ms)
        )
        return Cost(
            name=name,
            p50_ms=step[0],
            p99_ms=step[1],
            macs=sum(each.each_hop.macs for each in graphs),
            window_p50_ms=whole[0],
            window_p99_ms=whole[1],
            window_macs=sum(each.window.macs for each in graphs),
            size_bytes=sum(each.each_hop.files[model.format].size_bytes for each in graphs),
        )

    experts = []
    for expert in dict.fromkeys(network.expert for network in networks):
        own = {at: network for at, network in enumerate(networks) if network.expert == expert}
        total = msgspec.structs.asdict(cost(expert, list(own), list(own.values())))
        experts.append(
            ExpertCost(**total, networks=[cost(n.name, [at], [n]) for at, n in own.items()])
        )
    return Profile(
        experts=experts,
        frontend=cost("front end", [-2]),
        classifier=cost("classifier", [-1], [StoredNetwork("", "", classifier, None, {})]),
        real_time_factor=float(np.median(step_ms.sum(1))) / 1000 / model.hop_s,
        window_real_time_factor=float(np.median(window_ms.sum(1))) / 1000 / model.hop_s,
        memory_bytes=memory_bytes,
        hop_s=model.hop_s,
        backend=model.backend,
        threads=model.threads,
        machine=platform.machine(),
    )
