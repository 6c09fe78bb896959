"""Weights rounded so that a layer's output changes least, as in GPTQ (Frantar and others, 2022).

Inputs are correlated, so the weights that are not yet rounded can make up for the error in each
one that is. The bias then makes up for the mean error.
"""

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn import functional as F

from foil_edge.audio.frontend import Floats
from foil_edge_export.graph import Kernel, Padding

DAMPING = 0.03  # of the mean variance: real sound also varies in ways that the examples did not
MOST_SEARCHED_WEIGHTS = 32  # of one output
STRETCHES = np.linspace(1, 1.15, 16)
MOST_PATCHES = 4096  # from one batch


def stretched(scales: Floats, weights_per_output: int) -> Floats:
    """(choices, outputs). A few weights cannot make up for each other well, so they get several."""
    stretches = STRETCHES if weights_per_output <= MOST_SEARCHED_WEIGHTS else STRETCHES[:1]
    return np.outer(stretches, scales).astype(np.float32)


def _round_in_turn(
    weights: NDArray[np.float64], factor: NDArray[np.float64]
) -> NDArray[np.float64]:
    """Rounds (..., groups, outputs, size) in place, and gives each output's error variance.

    `factor` is the upper Cholesky factor of each group's inverse covariance.
    """
    variances = np.zeros(weights.shape[:-1])
    for at in range(weights.shape[-1]):
        integers = np.rint(weights[..., at]).clip(-127, 127)
        error = (weights[..., at] - integers) / factor[:, at, at, None]
        weights[..., at + 1 :] -= error[..., None] * factor[:, None, at, at + 1 :]
        weights[..., at] = integers
        variances += error**2
    return variances


class InputMoments:
    """The mean and covariance of the patches that a kernel reads, for each depthwise channel."""

    def __init__(self, kernel: Kernel, padding: Padding) -> None:
        self._kernel, self._padding = kernel, padding
        groups, size = len(kernel.weight) if kernel.depthwise else 1, kernel.weight[0].size
        self._count = 0
        self._sums = torch.zeros(groups, size, dtype=torch.float64)
        self._products = torch.zeros(groups, size, size, dtype=torch.float64)

    def _grouped(self, patches: Tensor) -> Tensor:
        """(count, channels, time, bands) -> (groups, count, the weights of one output)."""
        if self._kernel.depthwise:
            return patches.flatten(2).transpose(0, 1)
        return patches.permute(0, 2, 3, 1).flatten(1)[None]

    def observe(self, x: Tensor, generator: torch.Generator) -> None:
        """`x` is (examples, time, bands, channels)."""
        kernel, pad = self._kernel, self._padding
        x = F.pad(x, (0, 0, pad.bands, pad.bands, pad.before, pad.after))
        for axis in 1, 2:
            x = x.unfold(axis, kernel.weight.shape[axis], kernel.stride[axis - 1])
        chosen = torch.randperm(x.shape[:3].numel(), generator=generator)[:MOST_PATCHES]
        patches = self._grouped(x[torch.unravel_index(chosen, x.shape[:3])]).contiguous()
        self._count += len(chosen)
        self._sums += patches.sum(1)
        self._products += patches.mT @ patches

    def round(
        self, weight: Floats, scales: Floats, input_gains: Floats
    ) -> tuple[Floats, Floats, Floats]:
        """Integers, each output's scale, and what its bias must gain.

        `scales` is (choices, outputs). The weights are rounded at each, and the luckiest is kept.
        """
        gains = torch.from_numpy(input_gains)[None, :, None, None]
        gains = self._grouped(gains.expand(-1, -1, *weight.shape[1:3]))
        mean = self._sums[:, None] / self._count * gains
        covariance = self._products / self._count * gains * gains.mT - mean.mT * mean
        variance = covariance.diagonal(dim1=1, dim2=2)
        variance += DAMPING * variance.mean(1, True).abs() + 1e-4 * mean.square().mean(2) + 1e-12
        factor = torch.linalg.cholesky(torch.linalg.inv(covariance), upper=True).numpy()
        wanted = weight.reshape(len(factor), -1, factor.shape[1]).astype(np.float64)
        scales = scales.reshape(-1, *wanted.shape[:2], 1)
        tries = wanted / scales
        costs = _round_in_turn(tries, factor)[..., None] * np.square(scales, dtype=np.float64)
        best = costs.argmin(0, keepdims=True)
        integers, chosen = (np.take_along_axis(each, best, 0)[0] for each in (tries, scales))
        shift = ((wanted - integers * chosen) * mean.numpy()).sum(2)
        return (
            integers.reshape(weight.shape).astype(np.float32),
            chosen.flatten(),
            shift.flatten().astype(np.float32),
        )
