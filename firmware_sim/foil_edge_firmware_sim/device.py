"""The real loop, listener and backlog of `listen`, on a virtual clock.

The networks really run, so rests and events are the real ones. Only time is made up: each call
moves the clock on by what it would cost on the board.
"""

import math
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing
from dataclasses import dataclass, field
from functools import partial
from typing import NamedTuple

import numpy as np

from foil_edge.appliance.backlog import Backlog
from foil_edge.appliance.loop import Loop, Output
from foil_edge.appliance.messages import Gap, OutputMessage, SourceItem
from foil_edge.audio.frontend import RATE, Floats
from foil_edge.runtime.backends import Arrays, Session
from foil_edge.runtime.listener import Listener
from foil_edge.runtime.manifest import StoredGraph
from foil_edge.runtime.messages import Event
from foil_edge.runtime.model import Model
from foil_edge_firmware_sim.board import Board
from foil_edge_firmware_sim.costs import SLOW_SHARE, Costs, Part
from foil_edge_firmware_sim.sounds import capture_blocks


@dataclass(frozen=True)
class Conditions:
    board: Board
    seed: int = 0
    throttle_after_s: float = math.inf

    def slowdown(self, time_s: float) -> float:
        throttled = time_s >= self.throttle_after_s
        return self.board.clock_mhz / self.board.throttled_mhz if throttled else 1.0


class Hop(NamedTuple):
    """One that was scored."""

    captured_s: float
    delay_s: float  # from then to its scores
    work_s: float  # the part of the delay that was its own, waking from rest included


@dataclass
class Trace:
    """Times are on the virtual clock, which starts with the first sample."""

    start_up_s: float = 0.0  # of work before that
    audio_s: float = 0.0
    end_s: float = 0.0
    network_s: dict[str, float] = field(default_factory=lambda: defaultdict(float))
    work_s: float = 0.0  # of the networks and all else, on any core
    hops: list[Hop] = field(default_factory=list)
    buffer: list[tuple[float, float]] = field(default_factory=list)  # (time, seconds waiting)
    gaps: list[Gap] = field(default_factory=list)
    events: list[tuple[float, Event]] = field(default_factory=list)  # (time reported, event)


class _Charged:
    """A session that is paid for at each run."""

    def __init__(self, session: Session, charge: Callable[[], object]) -> None:
        self._session, self._charge = session, charge

    def blank_inputs(self) -> Arrays:
        return self._session.blank_inputs()

    def run(self, inputs: Arrays) -> Arrays:
        self._charge()
        return self._session.run(inputs)


class _Device(Output):
    def __init__(self, costs: Costs, conditions: Conditions) -> None:
        self.trace = Trace()
        self._costs, self._conditions = costs, conditions
        self._rng = np.random.default_rng(conditions.seed)
        self._now_s = self._turn_began_s = 0.0
        self._scored = False

    def _work(self, seconds: float, holds_loop: bool = True) -> float:
        seconds *= self._conditions.slowdown(self._now_s)
        self.trace.work_s += seconds
        self._now_s += seconds * holds_loop
        return seconds

    def _run(self, part: Part) -> float:
        return self._work(part.slow_step_s if self._rng.random() < SLOW_SHARE else part.step_s)

    def charged(self, model: Model) -> Model:
        """A twin of the model that moves this clock."""
        manifest, costs = model.manifest, self._costs

        def charge(part: Part) -> None:
            seconds = self._run(part)
            if part is costs.classifier:
                self._scored = True
            else:
                self.trace.network_s[part.name] += seconds

        def open_graph(graph: StoredGraph) -> Session:
            graphs = [*(network.each_hop for network in manifest.networks), manifest.classifier]
            pairs = zip(graphs, [*costs.networks, costs.classifier], strict=True)
            part = next(part for each, part in pairs if each is graph)
            return _Charged(model.open_graph(graph), partial(charge, part))

        return Model(model.folder, model.backend, manifest=manifest, open_graph=open_graph)

    def start(self) -> None:
        """The listener is ready, and capture begins."""
        self.trace, self._now_s = Trace(start_up_s=self._now_s), 0.0

    def items(self, audio: Iterable[Floats]) -> Iterator[SourceItem]:
        """What a live source would give. Blocks come on time, however late the loop is."""
        costs, board, trace, backlog = self._costs, self._conditions.board, self.trace, Backlog()
        samples = 0
        for block in capture_blocks(audio):
            samples += len(block)
            trace.audio_s = samples / RATE
            arrival_s = trace.audio_s + costs.capture_s
            while self._now_s < arrival_s:
                if (item := backlog.take()) is None:
                    self._now_s = arrival_s + self._rng.exponential(board.jitter_ms / 1000)
                    self._work(costs.wake_s)
                    break
                yield item
            self._work(costs.capture_s, holds_loop=costs.threads >= board.cores)
            backlog.put(block)
            trace.buffer.append((arrival_s, backlog.queued_s))
        while (item := backlog.take()) is not None:
            yield item

    def hear(self, samples: Floats) -> None:
        self._turn_began_s = self._now_s
        self._work(self._costs.front_end_s * len(samples) / RATE)

    def send(self, message: OutputMessage) -> None:
        if isinstance(message, Gap):
            self.trace.gaps.append(message)
        elif isinstance(message, Event):
            self.trace.events.append((self._now_s, message))

    def tick(self, listener: Listener) -> None:
        if self._scored:
            delay_s, work_s = self._now_s - listener.time_s, self._now_s - self._turn_began_s
            self.trace.hops.append(Hop(listener.time_s, delay_s, work_s))
        self._scored = False

    def close(self) -> None:
        self.trace.end_s = self._now_s


def play(
    model: Model, costs: Costs, conditions: Conditions, audio: Iterable[Floats], rest: bool
) -> Trace:
    """Listen to 32 kHz `audio`. Without `rest`, the networks run through quiet too."""
    with closing(_Device(costs, conditions)) as device:
        listener = Listener(device.charged(model), scores=not rest)
        device.start()
        Loop(listener, [device]).run(device.items(audio))
    return device.trace
