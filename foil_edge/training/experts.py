"""Training the networks of a new expert."""

import copy
from collections.abc import Sequence
from functools import partial
from pathlib import Path

import msgspec
import torch
from torch import nn

from foil_edge.training.data.augment import Augmenter
from foil_edge.training.data.mel_cache import Bank
from foil_edge.training.trainer import Course, fit
from foil_edge.training.device import seeded
from foil_edge.training.data.sampler import Lessons
from foil_edge.training.models.backbone import Kind, Network, Shape
from foil_edge.training.settings import Settings

TUNING = 2 / 3  # of the steps and the learning rate that a network gets from scratch


def with_outputs(
    network: Network, outputs: int, known: int = 0, multi_label: bool = False
) -> Network:
    """A trainable copy with a new output layer, which keeps the first `known` classes."""
    result = copy.deepcopy(network).requires_grad_()
    result.shape = msgspec.structs.replace(network.shape, outputs=outputs, multi_label=multi_label)
    result.output = nn.Linear(network.shape.embedding_size, outputs)
    with torch.no_grad():
        result.output.weight[:known] = network.output.weight[:known]
        result.output.bias[:known] = network.output.bias[:known]
    return result


class Workshop:
    """Trains networks on one domain. Each has an output a class, then one for background."""

    def __init__(self, settings: Settings, bank: Bank, classes: int, progress: Path | None) -> None:
        """Work in hand is saved in files whose names begin with `progress`."""
        self._settings, self._bank, self._outputs = settings, bank, classes + 1
        self._progress = progress
        self._augmenter = Augmenter(settings.augmentation, bank)

    def fit(
        self, name: str, network: Network, replay: Sequence[Bank] = (), effort: float = 1.0
    ) -> Network:
        settings, sizes = self._settings, self._settings.sizes
        steps = settings.steps(self._bank.windows_in(settings.window_frames).sum())
        file = self._progress and self._progress.with_name(f"{self._progress.name}-{name}")
        course = Course(
            name,
            max(1, round(effort * steps)),
            sizes.batch,
            effort * sizes.learning_rate,
            settings.seed,
            file,
        )
        network.dropout = sizes.dropout
        lessons = Lessons([self._bank, *replay], self._augmenter, settings.crop_frames)
        return fit(network, partial(lessons.labelled, self._outputs), course)

    def from_scratch(self, name: str, kind: Kind) -> Network:
        seeded(self._settings.seed, name)
        return self.fit(name, Network(Shape(kind, self._settings.sizes.width, self._outputs)))

    def fine_tuned(
        self, name: str, earlier: Network, known: int, replay: Sequence[Bank]
    ) -> Network:
        seeded(self._settings.seed, name)
        return self.fit(name, with_outputs(earlier, self._outputs, known), replay, TUNING)
