"""Which networks a new expert has, and training them."""

import copy
from collections.abc import Sequence
from pathlib import Path

import msgspec
import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor, nn
from torch.nn import functional as F

from foil_edge.training.data.augment import Augmenter
from foil_edge.training.data.mel_cache import MelCache
from foil_edge.training.data.other_sounds import varied
from foil_edge.training.data.sampler import CropSampler, among_others
from foil_edge.training.device import seeded
from foil_edge.training.models.backbone import Architecture, Backbone, Dimensions
from foil_edge.training.models.registry import build
from foil_edge.training.negatives import for_networks, other_sounds
from foil_edge.training.run import Run
from foil_edge.training.settings import Method
from foil_edge.training.trainer import Schedule, fit

FINE_TUNING = 2 / 3  # of the steps and the learning rate that a network gets from scratch
PRETRAINED_PACE = 0.2
LABEL_SMOOTHING = 0.1
OTHER_SHARE = 0.36  # of crops are other sounds
OTHERS_A_STEP, MOST_OTHERS = 3, 12_000


def expert_plan(number: int, method: Method) -> dict[str, Architecture | None]:
    """The networks of an expert, its primary first. None is one fine-tuned from the last primary.

    A name says how a network is made, so systems that would make the same one share it.
    """
    if number == 1:
        return {"E1-cnn14": "cnn14"}
    if method.frozen:
        return {}
    plan: dict[str, Architecture | None] = {f"E{number}-tuned-{method.replay}": None}
    if method.auxiliary != "none":
        auxiliary: Architecture = method.auxiliary if number == 2 else "cnn14"
        plan[f"E{number}-{auxiliary}"] = auxiliary
    return plan


def with_outputs(
    network: Backbone, outputs: int, known: int = 0, multi_label: bool = False
) -> Backbone:
    """A trainable copy with a new output layer, which keeps the first `known` classes."""
    result = copy.deepcopy(network).requires_grad_()
    result.dimensions = msgspec.structs.replace(
        network.dimensions, outputs=outputs, multi_label=multi_label
    )
    result.output = nn.Linear(network.embedding_size, outputs)
    with torch.no_grad():
        result.output.weight[:known] = network.output.weight[:known]
        result.output.bias[:known] = network.output.bias[:known]
    return result


def _other_sampler(run: Run, augmenter: Augmenter, count: int) -> CropSampler | None:
    """For networks that were not pretrained. The paper's recipes have no other sounds."""
    if run.is_pretrained or run.method.replay != "sketch" or not augmenter.strong:
        return None
    others = for_networks(other_sounds(run))
    crops = varied(others, count, run.crop_frames, seeded(run.settings.seed, "other sounds"))
    return CropSampler([crops], augmenter, run.crop_frames)


class ExpertTrainer:
    """Trains networks on one domain. Each has an output a class, then one for background."""

    def __init__(self, run: Run, clips: MelCache, classes: int, checkpoints: Path | None) -> None:
        """Unfinished training is saved in files whose names begin with `checkpoints`."""
        self._run, self._clips, self._outputs = run, clips, classes + 1
        self._checkpoints = checkpoints

    def fit(
        self,
        name: str,
        network: Backbone,
        replay: Sequence[MelCache] = (),
        effort: float = 1.0,
        pace: float = 1.0,
        uses_muon: bool = False,
    ) -> Backbone:
        run, clips, prefix = self._run, self._clips, self._checkpoints
        settings, sizes = run.settings, run.settings.sizes
        augmenter = Augmenter(run.front_end, settings.augmentation, clips)
        sampler = CropSampler([clips, *replay], augmenter, run.crop_frames)
        steps = max(1, round(effort * settings.steps(clips.windows_in(run.window_frames).sum())))
        others = _other_sampler(run, augmenter, min(OTHERS_A_STEP * steps, MOST_OTHERS))

        def draw(count: int, rng: Generator) -> tuple[Tensor, Tensor]:
            if others:
                crops, labels = among_others(sampler, others, OTHER_SHARE, count, rng)
            else:
                crops, drawn = sampler.draw(count, rng)
                labels = np.array(drawn)[:, None]
            shares = F.one_hot(torch.from_numpy(labels) % self._outputs, self._outputs).float()
            targets = (1 - LABEL_SMOOTHING) * shares.mean(1) + LABEL_SMOOTHING / self._outputs
            return torch.from_numpy(crops), targets

        file = prefix and prefix.with_name(f"{prefix.name}-{name}")
        rate, network.dropout = pace * effort * sizes.learning_rate, sizes.dropout
        schedule = Schedule(
            name, steps, sizes.batch, rate, settings.seed, file, uses_muon=uses_muon
        )
        return fit(network, draw, schedule)

    def from_scratch(self, name: str, architecture: Architecture) -> Backbone:
        run = self._run
        seeded(run.settings.seed, name)
        front_end = run.primary().dimensions.front_end if run.domains else "panns"
        width = run.settings.sizes.width
        network = build(Dimensions(architecture, width, self._outputs, front_end=front_end))
        # The paper's recipes keep the paper's optimizer.
        return self.fit(name, network, uses_muon=run.method.replay == "sketch")

    def fine_tuned(self, name: str, replay: Sequence[MelCache]) -> Backbone:
        seeded(self._run.settings.seed, name)
        primary = self._run.primary()  # it lacks the classes that were added to a known domain
        known = min(len(self._run.classes), primary.dimensions.outputs)
        network = with_outputs(primary, self._outputs, known)
        # A pretrained MobileNet loses what it knows at the rate that suits a CNN14.
        pace = PRETRAINED_PACE if network.dimensions.architecture == "mobilenet" else 1
        return self.fit(name, network, replay, FINE_TUNING, pace)
