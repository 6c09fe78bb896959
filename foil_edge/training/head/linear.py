"""Linear models, fitted with NumPy alone."""

from typing import NamedTuple

import numpy as np

from foil_edge.audio.frontend import Floats
from foil_edge.runtime.head import sigmoid


class Linear(NamedTuple):
    weight: Floats  # (outputs, size), as in torch
    bias: Floats  # (outputs,)

    def __call__(self, embeddings: Floats) -> Floats:
        return embeddings @ self.weight.T + self.bias


def _dot(a: Floats, b: Floats) -> Floats:
    return np.einsum("ij,ij->i", a, b)[:, None]


def logistic_regression(
    x: Floats, targets: Floats, weights: Floats, penalty: float, start: Floats, steps: int
) -> Floats:
    """An independent fit for each output, by conjugate gradients: (outputs, size).

    `x` is (n, size). `targets`, and the `weights` of the examples, are (outputs, n).
    """
    fitted, logits = start.copy(), start @ x.T
    direction, last = np.zeros_like(start), np.ones_like(start)
    tiny = np.float32(1e-30)
    for _ in range(steps):
        gradient = (weights * (sigmoid(logits) - targets)) @ x + penalty * fitted
        momentum = np.maximum(0, _dot(gradient, gradient - last) / (_dot(last, last) + tiny))
        direction, last = momentum * direction - gradient, gradient
        change, stiffness = direction @ x.T, penalty * _dot(direction, direction) + tiny
        for _ in range(2):  # Newton steps along the direction need no further pass over `x`
            chances, weighted = sigmoid(logits), weights * change
            slope = _dot(weighted, chances - targets) + penalty * _dot(fitted, direction)
            step = -slope / (_dot(weighted * change, chances * (1 - chances)) + stiffness)
            # Far from the fit, curvature is a poor guide.
            most = 4 / (np.abs(change).max(axis=1, keepdims=True) + tiny)
            step = np.clip(step, -most, most)
            fitted += step * direction
            logits += step * change
    return fitted


def ridge_regression(x: Floats, targets: Floats, penalty: float) -> tuple[Linear, Floats]:
    """The fit, and what it would give for each example if that had been left out.

    `x` is (n, size) and `targets` is (n, outputs). `penalty` is relative to the variance of `x`.
    """
    mean, usual = x.mean(axis=0), targets.mean(axis=0)
    x = x - mean
    gram = x @ x.T if len(x) < x.shape[1] else x.T @ x
    gram[np.diag_indices_from(gram)] += penalty * gram.trace() / len(x) + 1e-6
    solved = np.linalg.inv(gram) @ x if len(x) < x.shape[1] else x @ np.linalg.inv(gram)
    weight = (targets - usual).T @ solved
    errors = targets - usual - x @ weight.T
    left_out = targets - errors / np.maximum(1 - 1 / len(x) - _dot(solved, x), 1e-6)
    return Linear(weight, usual - weight @ mean), left_out
