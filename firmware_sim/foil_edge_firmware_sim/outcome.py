"""From a trace to the answer: does it fit?"""

from collections import defaultdict
from typing import Literal

import msgspec

from foil_edge.appliance.backlog import CAPACITY_S
from foil_edge.audio.capture import BLOCK_S
from foil_edge.errors import FoilError
from foil_edge.runtime.model import Model
from foil_edge_firmware_sim.costs import Costs
from foil_edge_firmware_sim.device import Conditions, Trace


class Advice(msgspec.Struct):
    """Either change alone would fit. None says that no such change would."""

    hop_s: float | None
    student_width: int | None


class Outcome(msgspec.Struct, kw_only=True):
    board: str
    basis: Literal["measured", "estimated"]
    measured_on: str | None  # the profile's kind of processor
    threads: int
    fits: bool
    problems: list[str]
    advice: Advice | None = None  # for a model that does not fit
    audio_s: float
    hop_s: float
    load: float  # seconds of work a second, capture included
    step_ms: float  # a hop in which every network runs once
    start_up_s: float  # to fill the networks' state, before capture begins
    deadline_misses: int
    lost_s: float
    buffer_peak_s: float
    memory_bytes: int
    free_bytes: int
    events: int
    event_delay_s: float | None  # the longest, from an event's start to its report
    expert_shares: dict[str, float]  # of all the work


def _deadline_misses(trace: Trace, hop_s: float) -> int:
    """Hops that were scored more than a hop late."""
    return sum(hop.delay_s > hop_s for hop in trace.hops)


def assess(model: Model, costs: Costs, conditions: Conditions, trace: Trace) -> Outcome:
    if not trace.hops:
        raise FoilError(f"{trace.audio_s:.2f} s of audio is too short for a {model.hop_s:g} s hop.")
    board, hop_s, lost_s = conditions.board, model.hop_s, sum(gap.lost_s for gap in trace.gaps)
    step_s = sum(part.step_s for part in (*costs.networks, costs.classifier))
    step_s = (step_s + costs.front_end_s * hop_s) * conditions.slowdown(trace.audio_s)
    longest_s = max(hop.work_s for hop in trace.hops)

    # A short or quiet input may lose nothing, so the causes of loss are looked for too.
    problems = []
    if costs.memory_bytes > board.free_bytes:
        needed_mb, free_mb = costs.memory_bytes / 1e6, board.free_bytes / 1e6
        problems.append(f"It needs {needed_mb:.0f} MB of memory, and {free_mb:.0f} MB are free.")
    if step_s > hop_s:
        problems.append(f"A step takes {step_s:.2f} s, and one is due every {hop_s:g} s.")
    elif longest_s > CAPACITY_S - BLOCK_S:
        problems.append(
            f"Waking from rest takes {longest_s:.1f} s, which overflows the {CAPACITY_S:g} s "
            "buffer. With --scores, the networks never rest."
        )
    if lost_s:
        problems.append(f"{lost_s:.1f} s of {trace.audio_s:.1f} s of audio were lost.")

    shares: dict[str, float] = defaultdict(float)
    for network in model.manifest.networks:
        shares[network.expert] += trace.network_s[network.name] / trace.work_s
    delays_s = [round(reported_s - event.start, 3) for reported_s, event in trace.events]
    return Outcome(
        board=board.title,
        basis="estimated" if costs.measured_on is None else "measured",
        measured_on=costs.measured_on,
        threads=costs.threads,
        fits=not problems,
        problems=problems,
        audio_s=round(trace.audio_s, 3),
        hop_s=hop_s,
        load=round(trace.work_s / trace.end_s, 5),
        step_ms=round(1000 * step_s, 3),
        start_up_s=round(trace.start_up_s, 3),
        deadline_misses=_deadline_misses(trace, hop_s) + round(lost_s / hop_s),
        lost_s=round(float(lost_s), 3),
        buffer_peak_s=round(max(waiting_s for _, waiting_s in trace.buffer), 3),
        memory_bytes=costs.memory_bytes,
        free_bytes=board.free_bytes,
        events=len(delays_s),
        event_delay_s=max(delays_s, default=None),
        expert_shares={name: round(share, 4) for name, share in shares.items()},
    )
