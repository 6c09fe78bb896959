"""Cross-domain feature generation: old embeddings get the new expert's part, without audio."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from foil_edge.console import progress
from foil_edge.training.device import device
from foil_edge.training.head.embeddings import Embeddings
from foil_edge.training.settings import Sizes

BATCH = 64


def by_mlp(known: Tensor, added: Tensor, old: Tensor, sizes: Sizes) -> Tensor:
    """Learn `added`, (windows, new part), from `known`, (windows, old part). Apply it to `old`."""
    # Unit-length embeddings have tiny entries, which Adam's first steps would swamp.
    in_scale, out_scale = (float(x.square().mean().sqrt()) + 1e-12 for x in (known, added))
    inputs, targets = known.to(device()) / in_scale, added.to(device()) / out_scale
    mlp = nn.Sequential(
        nn.Linear(known.shape[1], sizes.mlp_hidden),
        nn.ReLU(),
        nn.Linear(sizes.mlp_hidden, added.shape[1]),
    ).to(device())
    optimizer = torch.optim.Adam(mlp.parameters(), 1e-3, fused=True)
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, sizes.mlp_epochs)
    for _ in progress(range(sizes.mlp_epochs), "feature generation"):
        for batch in torch.randperm(len(inputs)).split(BATCH):
            optimizer.zero_grad()
            F.mse_loss(mlp(inputs[batch]), targets[batch]).backward()
            optimizer.step()
        schedule.step()
    with torch.no_grad():
        parts = [mlp(part.to(device()) / in_scale).cpu() for part in old.split(4096)]
    return torch.cat(parts) * out_scale


def by_class_mean(added: Tensor, labels: Tensor, old_labels: Tensor) -> Tensor:
    """Feat-Mean. A class that the new domain lacks gets the mean of all its windows."""
    generated = added.mean(0).repeat(len(old_labels), 1)
    for label in labels.unique():
        generated[old_labels == label] = added[labels == label].mean(0)
    return generated


def completed(
    old: Embeddings, new: Embeddings, added_sizes: Sequence[int], method: str, sizes: Sizes
) -> Embeddings:
    """`old`, with the parts of the added networks, which `new` has at its end."""
    if not old or not added_sizes:
        return old
    known, added = new.values.tensor_split([old.values.shape[1]], 1)
    if method == "mlp":
        generated = by_mlp(known, added, old.values, sizes)
    elif method == "mean":
        generated = by_class_mean(added, new.labels, old.labels)
    else:
        generated = torch.zeros(len(old), added.shape[1])
    parts = map(F.normalize, generated.split(list(added_sizes), 1))
    return Embeddings(torch.cat([old.values, *parts], 1), old.labels)
