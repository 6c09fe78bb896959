"""A model of a preset's size with seeded random weights, for timing what has not been trained."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import torch
from torch import nn

from foil_edge.runtime.manifest import GraphFormat
from foil_edge.training.device import seeded
from foil_edge.training.experts import expert_plan
from foil_edge.training.models.backbone import Dimensions, frozen
from foil_edge.training.models.registry import build
from foil_edge.training.run import (
    DETECTOR_PARTS,
    ExpertNetwork,
    Run,
    Stage,
    StoredDetectors,
    System,
)
from foil_edge.training.settings import Choices, resolve
from foil_edge_calibration.inputs import Inputs, generated
from foil_edge_export.exporter import export

CLASSES = 10


def settled(network: nn.Module, log_mels: torch.Tensor) -> nn.Module:
    """With its batch norms fitted to `log_mels`, so that activations have a trained one's scale."""
    for module in network.modules():
        if isinstance(module, nn.BatchNorm1d | nn.BatchNorm2d):
            module.momentum = 1.0
            # With half of the units off, random layers magnify rounding errors more than trained.
            nn.init.ones_(module.bias)
    with torch.no_grad():
        network.train()(log_mels)
    return network.eval()


def _inputs(run: Run) -> Inputs:
    return generated("generated sounds", run.front_end, run.window_s, seeded(0, "inputs"))


def random_run(choices: Choices, domains: int = 3) -> Run:
    """FoIL's networks after that many domains."""
    empty, networks = Run.empty(resolve(choices)), {}
    log_mels = torch.from_numpy(np.stack(_inputs(empty).calibration)[:, :128])
    for number in range(1, domains + 1):
        for name, architecture in expert_plan(number, empty.method).items():
            network = build(
                Dimensions(architecture or "cnn14", empty.settings.sizes.width, CLASSES)
            )
            settled(network, log_mels)
            networks[name] = ExpertNetwork(f"D{number}", frozen(network))
    size = sum(each.network.embedding_size for each in networks.values())
    stage = Stage(f"D{domains}", list(networks), torch.randn(CLASSES, size))
    # Just under their thresholds, the detectors raise nothing, and the networks never rest.
    weights = torch.randn(len(DETECTOR_PARTS), CLASSES, size).numpy() / 100
    unknown = np.full(CLASSES, np.nan, np.float32)
    return Run(
        empty.settings,
        [System(empty.system.name, stages=[stage])],
        classes=[f"class_{index}" for index in range(CLASSES)],
        networks=networks,
        detectors=StoredDetectors(
            weights, np.full(weights.shape[:2], -1, np.float32), unknown, unknown
        ),
        thresholds=[0.5] * CLASSES,
    )


def export_random(run: Run, folder: Path, formats: Sequence[GraphFormat], hop_s: float) -> None:
    export(run, folder, _inputs, formats, hop_s)
