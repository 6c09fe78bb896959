"""Quantization for a network that loses too much to plain calibration.

One forward and one backward pass over the windows give each activation the range that disturbs
the embedding least, and each kernel the input statistics that guide its rounding.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch.nn import functional as F

from foil_edge.audio.frontend import Floats
from foil_edge.console import progress
from foil_edge.training.models.backbone import Backbone
from foil_edge.training.models.mobilenet import MobileNet
from foil_edge_calibration.ranges import Ranges
from foil_edge_calibration.sensitivity import Sensitivity
from foil_edge_export.graph import BAND, CHANNEL, TIME, Graph, Value
from foil_edge_export.portability import PAST_A_HALF_IN_A_SUM
from foil_edge_export.quantization import Quantization, QuantParams, with_kernels
from foil_edge_export.reference import trace
from foil_edge_export.rounding import InputMoments

BATCH_WINDOWS = 8
HARD_SWISH_FLOOR = -3.0  # it is zero from here down
HEADROOM = 1.1  # real sound reaches a little further than replay


def needs_tuning(network: Backbone) -> bool:
    return isinstance(network, MobileNet)


def _known_floors(graph: Graph) -> dict[Value, float]:
    """The tensors that need no range under some value."""
    sources = {op.output: op.inputs[0] for op in graph.ops if op.type == "dequantize"}
    floors = {op.output: 0.0 for op in graph.ops if op.kernel and op.kernel.relu}
    return floors | {
        sources[op.inputs[0]]: HARD_SWISH_FLOOR for op in graph.ops if op.type == "hard_swish"
    }


@dataclass(frozen=True)
class _Statistics:
    ranges: Ranges
    sensitivities: dict[Value, Sensitivity]
    moments: dict[str, InputMoments]


def _measure(graph: Graph, windows: Sequence[Floats], title: str) -> _Statistics:
    # A vector has too few values to tell what clipping costs, so it keeps its extremes.
    maps = [value for _, value in graph.rounded if value.shape[BAND] > 1]
    convs = {op.kernel.name: op for op in graph.ops if op.kernel}
    seen = _Statistics(
        Ranges(),
        {value: Sensitivity(value.shape[CHANNEL]) for value in maps},
        {op.kernel.name: InputMoments(op.kernel, op.padding) for op in graph.ops if op.kernel},
    )
    generator = torch.Generator().manual_seed(0)
    for start in progress(range(0, len(windows), BATCH_WINDOWS), title):
        batch = torch.from_numpy(np.stack(windows[start : start + BATCH_WINDOWS]))
        with torch.enable_grad():
            values = trace(graph, [batch.requires_grad_()])
            direction = F.normalize(values[graph.outputs[0]].flatten(1))
        # The change along a random vector has the mean square of the whole change in direction.
        probe = torch.randn(direction.shape, generator=generator)
        gradients = torch.autograd.grad(direction, [values[each] for each in maps], probe)
        for name, value in graph.rounded:
            seen.ranges.observe(name, values[value].detach())
        for value, gradient in zip(maps, gradients, strict=True):
            seen.sensitivities[value].observe(values[value].detach(), gradient)
        for name, op in convs.items():
            seen.moments[name].observe(values[op.inputs[0]].detach(), generator)
    return seen


def _exact_for(constant: Floats, gains: Floats, scale: float) -> Floats:
    """Gains that put one value of each channel on a level. None clips much more than before."""
    levels = np.abs(constant) * gains / scale
    whole = np.minimum(np.rint(levels), np.floor(1.15 * levels))
    return np.where(whole > 0, gains * whole / np.maximum(levels, 0.5), gains)


def tune(graph: Graph, windows: Sequence[Floats], title: str) -> Quantization:
    """`graph` is a whole window's, and the windows include digital silence."""
    seen, floors = _measure(graph, windows, title), _known_floors(graph)
    in_silence = trace(graph, [torch.full(graph.inputs[0].shape, float(min(map(np.min, windows))))])
    result, sums = Quantization({}, {}), {op.output for op in graph.ops if op.type == "add"}
    for name, value in graph.rounded:
        (low, high), per_channel = seen.ranges.extremes[name], name in graph.per_channel
        if value in seen.sensitivities:
            # A gain would move any floor but zero.
            floor = None if per_channel and floors.get(value) else floors.get(value)
            lows, highs = seen.sensitivities[value].best_range(per_channel, floor)
            low, high = float(lows.min()), float(highs.max())
        # Ranges come from one grid, so a sum's may be exactly twice an operand's.
        headroom = HEADROOM / PAST_A_HALF_IN_A_SUM if value in sums else HEADROOM
        low, high = headroom * low, headroom * high
        params = QuantParams.for_range(
            low if per_channel else max(low, floors.get(value, low)), high
        )
        result.activations[name] = params
        if per_channel:
            # In silence every position rounds alike, so the errors would not average out.
            middle = in_silence[value][0, value.shape[TIME] // 2, value.shape[BAND] // 2].numpy()
            gains = _exact_for(middle, highs.max() / highs, params.scale)
            # Runtimes divide by a scale or multiply by its inverse. At one, those agree.
            result.gains[name] = gains / params.scale
            result.activations[name] = QuantParams(1.0, params.zero_point)
    return with_kernels(graph, result, seen.moments)
