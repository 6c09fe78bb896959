"""Cross-domain feature generation: old rows get the part that the new expert would have given."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from foil_edge.console import progress
from foil_edge.training.device import device
from foil_edge.training.settings import Sizes

BATCH = 64


def by_mlp(known: Tensor, added: Tensor, old: Tensor, sizes: Sizes) -> Tensor:
    """Learn `added` (rows, new part) from `known` (rows, older part), and predict it for `old`."""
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
        return (
            torch.cat([mlp(part.to(device()) / in_scale).cpu() for part in old.split(4096)])
            * out_scale
        )


def by_class_mean(added: Tensor, labels: Tensor, old_labels: Tensor) -> Tensor:
    """Feat-Mean. A class that the new domain lacks gets the mean of all its rows."""
    generated = added.mean(0).repeat(len(old_labels), 1)
    for label in labels.unique():
        generated[old_labels == label] = added[labels == label].mean(0)
    return generated
