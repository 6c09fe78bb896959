"""A hop or a student that would fit, found by simulating models that have not been made."""

from dataclasses import replace

import msgspec
import numpy as np

from foil_edge.runtime.backends import Arrays
from foil_edge.runtime.manifest import StoredGraph, StoredNetwork
from foil_edge.runtime.model import Model
from foil_edge_firmware_sim.costs import Costs, Part, estimate
from foil_edge_firmware_sim.device import Conditions, play
from foil_edge_firmware_sim.outcome import Advice, assess
from foil_edge_firmware_sim.sounds import busy_audio

MARGIN = 1.3  # these costs are extrapolated, so a plan must fit with networks this much slower
EMBEDDING_PER_WIDTH = 32


class _NoGraph:
    def __init__(self, outputs: int) -> None:
        self._zeros = [np.zeros(outputs, np.float32)]

    def blank_inputs(self) -> Arrays:
        return self._zeros

    def run(self, inputs: Arrays) -> Arrays:
        return [zeros.copy() for zeros in self._zeros]


def plan_of(model: Model, networks: list[StoredNetwork], hop_s: float) -> Model:
    """A model that takes the same steps as one with these networks would, and computes nothing."""
    manifest = msgspec.structs.replace(model.manifest, networks=networks, hop_s=hop_s)
    nothing = _NoGraph(sum(model.head.parts.values()))
    return Model(model.folder, model.backend, manifest=manifest, open_graph=lambda _: nothing)


def _fits(plan: Model, costs: Costs, conditions: Conditions) -> bool:
    costs = replace(costs, networks=[part.times(MARGIN) for part in costs.networks])
    if np.isfinite(conditions.throttle_after_s):
        conditions = replace(conditions, throttle_after_s=0)
    trace = play(plan, costs, conditions, busy_audio(), rest=False)
    return assess(plan, costs, conditions, trace).fits


def _shortest_hop_s(model: Model, costs: Costs, conditions: Conditions) -> float | None:
    def at_hop(part: Part, hop_s: float) -> Part:
        # A step's work rises in a line, up to a whole window's.
        share = (hop_s - model.hop_s) / (model.window_s - model.hop_s)
        return part.times(1 + share * max(0, part.window_s / part.step_s - 1))

    stride_s = max(network.stride_s for network in model.manifest.networks)
    most_strides = int(model.window_s / stride_s + 1e-6)
    for strides in range(round(model.hop_s / stride_s) + 1, most_strides + 1):
        hop_s = round(strides * stride_s, 2)
        planned = replace(costs, networks=[at_hop(part, hop_s) for part in costs.networks])
        if _fits(plan_of(model, model.manifest.networks, hop_s), planned, conditions):
            return hop_s
    return None


def _scaled(graph: StoredGraph, factor: float) -> StoredGraph:
    return StoredGraph({}, round(graph.macs * factor), round(graph.weight_bytes * factor))


def _widest_student(model: Model, costs: Costs, conditions: Conditions) -> int | None:
    """A student is one CNN14, as a model's first network is. Its size goes as its width squared."""
    first, session, board = model.manifest.networks[0], model.step_sessions[0], conditions.board
    if "cnn14" not in first.name:  # a base's size says nothing of a student's
        return None
    own_width = session.run(session.blank_inputs())[0].size // EMBEDDING_PER_WIDTH
    # What a profile says of this network's estimate is taken to hold for the student's.
    correction = costs.networks[0].step_s / estimate(model, board, costs.threads).networks[0].step_s
    for width in range(own_width, 0, -1):
        if width < own_width and width > 4 and width % 4:
            continue
        factor = (width / own_width) ** 2
        student = msgspec.structs.replace(
            first, window=_scaled(first.window, factor), step=_scaled(first.each_hop, factor)
        )
        plan = plan_of(model, [student], model.hop_s)
        sized = estimate(plan, board, costs.threads)
        planned = replace(
            costs, networks=[sized.networks[0].times(correction)], memory_bytes=sized.memory_bytes
        )
        if _fits(plan, planned, conditions):
            return width
    return None


def advise(model: Model, costs: Costs, conditions: Conditions) -> Advice:
    return Advice(
        _shortest_hop_s(model, costs, conditions), _widest_student(model, costs, conditions)
    )
