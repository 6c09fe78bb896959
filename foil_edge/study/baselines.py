"""What incremental learning is held against."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from foil_edge.training.data.mel_cache import MelCache
from foil_edge.training.experts import FINE_TUNING, ExpertTrainer, with_outputs
from foil_edge.training.models.backbone import Backbone
from foil_edge.training.run import Run


def with_own_norms(run: Run, first: Backbone, clips: MelCache, classes: int, name: str) -> Backbone:
    """The challenge's baseline: the first domain's weights, and batch norms for this one."""
    known = first.dimensions.outputs - 1
    network = with_outputs(first, classes + 1, known).requires_grad_(False)
    network.output.weight[-1] = first.output.weight[-1]
    network.output.bias[-1] = first.output.bias[-1]
    for module in network.modules():
        # The challenge has no new classes. Here, they would be lost to an untrained output layer.
        if isinstance(module, nn.BatchNorm1d | nn.BatchNorm2d) or (
            module is network.output and classes > known
        ):
            module.requires_grad_()
    return ExpertTrainer(run, clips, classes, None).fit(name, network, effort=FINE_TUNING)


def least_entropy(candidates: Sequence[Tensor]) -> Tensor:
    """For each window, the most certain of several (windows, classes) probabilities."""
    most = max(each.shape[1] for each in candidates)
    stacked = torch.stack([F.pad(each, (0, most - each.shape[1])) for each in candidates], 1)
    return stacked[torch.arange(len(stacked)), torch.special.entr(stacked).sum(2).argmin(1)]
