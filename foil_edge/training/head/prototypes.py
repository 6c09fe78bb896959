"""The cosine prototype classifier, and the gate that tells its classes from background."""

from functools import partial

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from foil_edge.console import progress
from foil_edge.runtime.head import GATE_KINDS
from foil_edge.training.trainer import Loss
from foil_edge.training.device import device
from foil_edge.training.data.sampler import balanced

BATCH = 64
MOST_STEPS = 40_000
FIRST_SCALE = 15.0
# Generated features are tidier than real ones. Smoothed labels keep a cautious fit from leaning on
# them, and sharpening afterwards gives back the confidence that smoothing took.
SMOOTHING, SHARPENING = 0.2, 1.5
GATE_STEPS = 1500
THRESHOLD_RANGE = (0.4, 0.7)


def _train(
    start: Tensor, rows: Tensor, targets: Tensor, groups: Tensor, loss: Loss, steps: int, title: str
) -> Tensor:
    """Learn directions from `start`, with their temperature, sampling the groups evenly.

    All rows are as long as one another, so the result is a plain matrix: logits = rows @ result.T.
    """
    length = float(rows.norm(dim=1).median()) + 1e-12
    rows, targets = rows.to(device()) / length, targets.to(device())
    directions = (F.normalize(start) * length).to(device()).requires_grad_()
    log_scale = torch.tensor(FIRST_SCALE, device=device()).log().requires_grad_()
    optimizer = torch.optim.Adam([directions, log_scale], 1e-3, fused=True)
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, steps)
    chances = torch.from_numpy(balanced(groups.numpy(), np.ones(len(groups))))
    for batch in progress(torch.multinomial(chances, steps * BATCH, True).split(BATCH), title):
        optimizer.zero_grad()
        loss(rows[batch] @ F.normalize(directions).T * log_scale.exp(), targets[batch]).backward()
        optimizer.step()
        schedule.step()
    return (F.normalize(directions) * log_scale.exp() / length).detach().cpu()


def fit_prototypes(
    rows: Tensor, labels: Tensor, classes: int, epochs: int, cautious: bool, earlier: Tensor
) -> Tensor:
    """(classes, embeddings). A class with no rows keeps its `earlier` prototype, zero-padded."""
    present, targets = labels.unique(return_inverse=True)
    means = torch.stack([rows[labels == label].mean(0) for label in present])
    loss = partial(F.cross_entropy, label_smoothing=SMOOTHING * cautious)
    steps = min(epochs * -(-len(rows) // BATCH), MOST_STEPS)
    learned = _train(means, rows, targets, targets, loss, steps, "classifier")
    padding = (0, rows.shape[1] - earlier.shape[1], 0, classes - len(earlier))
    prototypes = F.normalize(F.pad(earlier, padding)) * learned[0].norm()
    prototypes[present] = learned
    return prototypes * (SHARPENING if cautious else 1)


def _spread_out(rows: Tensor) -> Tensor:
    """Rows that lie apart, as k-means++ picks them."""
    picks = [int(torch.randint(len(rows), ()))]
    while len(picks) < GATE_KINDS:
        distances = torch.cdist(rows, rows[picks]).amin(1).square() + 1e-9
        picks.append(int(torch.multinomial(distances, 1)))
    return rows[picks]


def fit_gate(sounds: Tensor, labels: Tensor, backgrounds: list[Tensor]) -> Tensor:
    """Prototypes of kinds of sound, then of kinds of background: (2 * kinds, embeddings).

    Each group of background rows, such as the generated ones and the user's, counts the same.
    """
    backgrounds = [group for group in backgrounds if len(group)]
    # Sounds get half of the draws: each class is a group, and background is dealt into as many.
    classes = max(len(labels.unique()), len(backgrounds))
    groups = [labels.unique(return_inverse=True)[1]]
    for number, group in enumerate(backgrounds):
        mine = torch.arange(number, classes, len(backgrounds))
        groups.append(-1 - mine[torch.arange(len(group)) % len(mine)])
    rows, group_of = torch.cat([sounds, *backgrounds]), torch.cat(groups)
    start = torch.cat([_spread_out(sounds), _spread_out(rows[len(sounds) :])])

    def loss(logits: Tensor, is_background: Tensor) -> Tensor:
        return F.cross_entropy(logits.view(-1, 2, GATE_KINDS).logsumexp(2), is_background)

    return _train(start, rows, (group_of < 0).long(), group_of, loss, GATE_STEPS, "gate")


def choose_thresholds(probabilities: Tensor, labels: Tensor) -> list[float]:
    """For each class, well under what three quarters of its own rows reach."""
    thresholds = []
    for label in range(probabilities.shape[1]):
        own = probabilities[labels == label, label]
        wanted = 0.6 * float(own.quantile(0.25)) if len(own) else 0.5
        thresholds.append(round(float(np.clip(wanted, *THRESHOLD_RANGE)), 3))
    return thresholds
