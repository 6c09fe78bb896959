"""The cosine prototype classifier."""

from functools import partial

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from foil_edge.console import progress
from foil_edge.training.data.sampler import balanced
from foil_edge.training.device import device
from foil_edge.training.head.embeddings import Embeddings
from foil_edge.training.trainer import Loss

BATCH = 64
MOST_STEPS = 40_000
FIRST_SCALE = 15.0
# Generated features are tidier than real ones. Smoothed labels keep the fit from leaning on
# them, and sharpening afterwards gives back the confidence that smoothing took.
SMOOTHING, SHARPENING = 0.2, 1.5


def fit_directions(
    start: Tensor,
    points: Tensor,
    targets: Tensor,
    groups: Tensor,
    loss: Loss,
    steps: int,
    title: str,
) -> Tensor:
    """Learn directions from `start`, with their temperature, sampling the groups evenly.

    All points have the same length, so the result is a plain matrix: logits = points @ result.T.
    """
    length = float(points.norm(dim=1).median()) + 1e-12
    points, targets = points.to(device()) / length, targets.to(device())
    directions = (F.normalize(start) * length).to(device()).requires_grad_()
    log_scale = torch.tensor(FIRST_SCALE, device=device()).log().requires_grad_()
    optimizer = torch.optim.Adam([directions, log_scale], 1e-3, fused=True)
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, steps)
    chances = torch.from_numpy(balanced(groups.numpy(), np.ones(len(groups))))
    for batch in progress(torch.multinomial(chances, steps * BATCH, True).split(BATCH), title):
        optimizer.zero_grad()
        loss(points[batch] @ F.normalize(directions).T * log_scale.exp(), targets[batch]).backward()
        optimizer.step()
        schedule.step()
    return (F.normalize(directions) * log_scale.exp() / length).detach().cpu()


def fit_prototypes(
    examples: Embeddings, classes: int, epochs: int, smoothed: bool, earlier: Tensor
) -> Tensor:
    """(classes, embeddings). A class with no examples keeps its `earlier` one, zero-padded."""
    points, (present, targets) = examples.values, examples.labels.unique(return_inverse=True)
    means = torch.stack([points[examples.labels == label].mean(0) for label in present])
    loss = partial(F.cross_entropy, label_smoothing=SMOOTHING * smoothed)
    steps = min(epochs * -(-len(points) // BATCH), MOST_STEPS)
    learned = fit_directions(means, points, targets, targets, loss, steps, "classifier")
    padding = (0, points.shape[1] - earlier.shape[1], 0, classes - len(earlier))
    prototypes = F.normalize(F.pad(earlier, padding)) * learned[0].norm()
    prototypes[present] = learned
    return prototypes * (SHARPENING if smoothed else 1)
