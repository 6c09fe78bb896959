"""A model of a preset's size with seeded random weights, for timing what has not been trained."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import torch
from torch import nn

from foil_edge.runtime.head import GATE_KINDS
from foil_edge.runtime.manifest import GraphFormat
from foil_edge.training.device import seeded
from foil_edge.training.models.backbone import Kind, Network, Shape, frozen
from foil_edge.training.run import Member, Run, Stage, System
from foil_edge.training.settings import Choices, resolve
from foil_edge_calibration.inputs import Inputs, extremes
from foil_edge_export.exporter import export

CLASSES = 10


def settled(network: nn.Module, log_mels: torch.Tensor) -> nn.Module:
    """With its batch norms fitted to `log_mels`, so that activations have a trained one's scale."""
    for module in network.modules():
        if isinstance(module, nn.BatchNorm1d | nn.BatchNorm2d):
            module.momentum = 1.0
    with torch.no_grad():
        network.train()(log_mels)
    return network.eval()


def _inputs(run: Run) -> Inputs:
    rng = seeded(0, "stand-in")
    return Inputs("generated sounds", extremes(run.window_s, rng), extremes(run.window_s, rng)[1:3])


def stand_in_run(choices: Choices, domains: int = 3) -> Run:
    """FoIL's networks after that many domains."""
    run = Run(resolve(choices), [f"class_{index}" for index in range(CLASSES)])
    log_mels = torch.from_numpy(np.stack(_inputs(run).calibration)[:, :128])
    for number in range(1, domains + 1):
        kinds: dict[str, Kind] = {"tuned": "cnn14"} if number > 1 else {}
        kinds |= {"crnn": "crnn"} if number == 2 else {"cnn14": "cnn14"}
        for role, kind in kinds.items():
            network = Network(Shape(kind, run.settings.sizes.width, CLASSES))
            settled(network, log_mels)
            run.members[f"E{number}-{role}"] = Member(f"D{number}", frozen(network))
    size = sum(member.network.shape.embedding_size for member in run.members.values())
    stage = Stage(f"D{domains}", list(run.members), torch.randn(CLASSES, size))
    run.systems = {run.settings.recipe: System(stages=[stage])}
    run.labels, run.thresholds = torch.arange(CLASSES), [0.5] * CLASSES
    run.gate = torch.zeros(2 * GATE_KINDS, size)  # undecided, so that the networks never rest
    return run


def export_stand_in(run: Run, folder: Path, formats: Sequence[GraphFormat], hop_s: float) -> None:
    export(run, folder, _inputs, formats, hop_s)
