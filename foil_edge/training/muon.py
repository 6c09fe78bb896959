"""Muon (Jordan and others, 2024), for the kernels of convolutions that a batch norm follows.

It evens out the singular values of each update, so a short training learns rare directions too.
PyTorch's own takes only matrices and works in bfloat16, which many processors must emulate.
"""

from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor

MOMENTUM = 0.9
_POLYNOMIAL, _ITERATIONS = (3.4445, -4.7750, 2.0315), 5  # as published


def orthogonalized(matrix: Tensor) -> Tensor:
    """With its singular values near one. The Newton-Schulz steps run on the small Gram matrix."""
    if len(matrix) > matrix.shape[1]:
        return orthogonalized(matrix.T).T
    (a, b, c), length = _POLYNOMIAL, matrix.norm() + 1e-12
    gram, product = (matrix / length) @ (matrix / length).T, None
    for left in reversed(range(_ITERATIONS)):
        factor = torch.addmm(gram, gram, gram, beta=b, alpha=c)
        factor.diagonal().add_(a)
        product = factor if product is None else factor @ product
        if left:
            gram = factor @ gram @ factor
    return (product / length) @ matrix


class Muon(torch.optim.Optimizer):
    """Each kernel keeps its length, so the rate is about the angle that it turns in a step."""

    def __init__(self, kernels: Iterable[Tensor]) -> None:
        super().__init__([{"params": list(kernels)}], {"lr": 0.0})

    @torch.no_grad()
    def step(self, closure: Any = None) -> Any:
        (group,) = self.param_groups
        for kernel in group["params"]:
            if not (state := self.state[kernel]):
                state["momentum"] = torch.zeros_like(kernel)
            ahead = kernel.grad.lerp(state["momentum"].lerp_(kernel.grad, 1 - MOMENTUM), MOMENTUM)
            rows = ahead.movedim(1, -1)  # as a kernel lies in memory
            update, length = orthogonalized(rows.flatten(1)), kernel.norm()
            update *= group["lr"] * length / min(update.shape) ** 0.5
            kernel -= update.reshape(rows.shape).movedim(-1, 1)
            kernel *= length / kernel.norm()
