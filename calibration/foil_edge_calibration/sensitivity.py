"""The range of an 8-bit tensor that disturbs the network's output least.

A narrow range clips, and a wide one rounds coarsely. To first order, either moves the output by
the gradient times the error, so one backward pass prices every range at once.
"""

import torch
from torch import Tensor

from foil_edge.audio.frontend import Floats

STEPS_PER_OCTAVE = 6
OCTAVES = 20
# The ends that a range may have, on each side of zero.
LIMITS = 2 ** (torch.arange(OCTAVES * STEPS_PER_OCTAVE) / STEPS_PER_OCTAVE - OCTAVES / 2)
# The lower end over the upper, as a shift along the limits.
_RATIO_STEPS = torch.arange(-6 * STEPS_PER_OCTAVE, 6 * STEPS_PER_OCTAVE)
MAX_GAIN_OCTAVES = 3  # a channel that the examples hardly excite must not get a tiny range


class Sensitivity:
    """What rounding and clipping one tensor cost, as squared error in the output."""

    def __init__(self, channels: int) -> None:
        self._rounding = torch.zeros(channels)  # for an error of unit variance
        self._clipping = torch.zeros(channels, 2, len(LIMITS))  # above zero, then below

    def observe(self, values: Tensor, gradients: Tensor) -> None:
        """Both are (examples, time, bands, channels)."""
        x, gradients = (each.flatten(1, 2).transpose(1, 2) for each in (values, gradients))
        self._rounding += (gradients.square() * (x != 0)).sum((0, 2))  # zero is always exact
        sizes = x.abs()
        bins = (sizes.clamp_min(LIMITS[0]) / LIMITS[0]).log2_().mul_(STEPS_PER_OCTAVE).long()
        bins = bins.clamp_max_(len(LIMITS) - 1).add_(x < 0, alpha=len(LIMITS))

        def beyond_each_limit(weights: Tensor) -> Tensor:
            sums = torch.zeros(*x.shape[:2], 2 * len(LIMITS)).scatter_add_(2, bins, weights)
            return sums.unflatten(2, (2, -1)).flip(3).cumsum(3).flip(3)

        # Clipping errors have one sign, so within an example they add up before they are squared.
        shifts = beyond_each_limit(gradients * sizes) - LIMITS * beyond_each_limit(gradients)
        self._clipping += shifts.square().sum(0)

    def best_range(self, per_channel: bool, low: float | None) -> tuple[Floats, Floats]:
        """The lower and upper ends, for each channel or for all. `low` may fix the lower.

        Channels share a zero point, so their ends are all in one ratio.
        """
        rounding, clipping = self._rounding[:, None], self._clipping
        if not per_channel:
            rounding, clipping = rounding.sum(0, True), clipping.sum(0, True)
        if low is None:
            steps = torch.arange(len(LIMITS))
            lower = (steps + _RATIO_STEPS[:, None]).clamp(0, len(LIMITS) - 1)
            depths, below = LIMITS[lower], clipping[:, 1, lower]
        else:
            depths, below = torch.full((1, len(LIMITS)), -low), torch.zeros(())
        variances = ((LIMITS + depths) / 255).square() / 12
        costs = (
            rounding[..., None] * variances + clipping[:, :1] + below
        )  # (channels, ratios, limits)
        ratio = costs.amin(2).sum(0).argmin()
        best = costs[:, ratio].argmin(1)
        best = best.clamp_min(best.max() - MAX_GAIN_OCTAVES * STEPS_PER_OCTAVE)
        return -depths[ratio, best].numpy(), LIMITS[best].numpy()
