"""Training one network to answer as a whole run does.

The student regresses the teacher's class logits and all its embeddings, on the very crop that both
see. The embeddings say far more than the classes do, and they keep background apart for the gate.
"""

from collections.abc import Iterable, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor
from torch.nn import functional as F

from foil_edge.audio.frontend import Floats, decibels, power
from foil_edge.console import progress
from foil_edge.runtime.head import concatenate
from foil_edge.training.data.augment import Augmenter
from foil_edge.training.data.mel_cache import Bank
from foil_edge.training.experts import with_outputs
from foil_edge.training.trainer import Course, fit
from foil_edge.training.device import seeded
from foil_edge.training.data.sampler import Lessons
from foil_edge.training.models.backbone import Network, Shape, frozen, quick_embeddings
from foil_edge.training.head.embeddings import BATCH, batched, views_of
from foil_edge.training.run import FloatScorer, Run


class Regimen(NamedTuple):
    effort: float  # times the steps that one domain gets
    pace: float  # times the learning rate
    embedding_weight: float  # in the loss, against the logits


FROM_LEAD, FROM_SCRATCH = Regimen(4 / 3, 1 / 15, 4), Regimen(4, 2, 16)
MIXED_SHARE = 0.4  # of crops have a second one added
LEAST_PROBABILITY = 1e-4  # the student need not tell smaller ones apart
RIDGE = 0.1  # of an embedding value's mean variance


class Teacher:
    def __init__(self, run: Run) -> None:
        self._networks = [member.network for member in run.members.values()]
        self._scorer, self._classes = FloatScorer(run), len(run.classes)
        self.outputs = self._classes + sum(each.shape.embedding_size for each in self._networks)

    @torch.no_grad()
    def __call__(self, log_mels: Tensor) -> Tensor:
        """The logits, then the embeddings, scaled to a mean square of one: (examples, outputs)."""
        embeddings = [quick_embeddings(network, log_mels).numpy() for network in self._networks]
        chances = torch.from_numpy(self._scorer.judge(embeddings).probabilities)
        if self._scorer.head.multi_label:
            logits = chances.logit(LEAST_PROBABILITY)
        else:
            logits = chances.clamp_min(LEAST_PROBABILITY).log()
            logits -= logits.mean(1, keepdim=True)
        rows = torch.from_numpy(concatenate(embeddings))
        return torch.cat([logits, rows * (rows.shape[1] / len(embeddings)) ** 0.5], 1)

    def loss(self, embedding_weight: float, outputs: Tensor, targets: Tensor) -> Tensor:
        errors = F.mse_loss(outputs, targets, reduction="none")
        of_logits, of_embeddings = errors.tensor_split([self._classes], 1)
        return of_logits.mean() + embedding_weight * of_embeddings.mean()


def _crops(lessons: Lessons, count: int, rng: Generator) -> Floats:
    """Some are two sounds at once, within 10 dB. No label is needed, so any mixture will do."""
    crops = np.stack([crop for crop, _ in lessons.examples(count, rng)])
    for index in np.flatnonzero(rng.random(count) < MIXED_SHARE):
        own, other = crops[index], crops[index - 1]
        gain_db = own.max() - other.max() + np.float32(rng.uniform(-10, 10))
        crops[index] = decibels(power(own) + power(other + gain_db))
    return crops


@torch.no_grad()
def _solve_output(network: Network, teacher: Teacher, batches: Iterable[Floats]) -> Network:
    """Set the output layer by ridge regression, to as many of the teacher's outputs as it has."""
    pairs = []
    for log_mels in map(torch.from_numpy, batches):
        wanted = teacher(log_mels)[:, : network.shape.outputs]
        pairs.append((quick_embeddings(network, log_mels), wanted.clone()))
    x, y = (torch.cat(each).double() for each in zip(*pairs, strict=True))
    centred = x - x.mean(0)
    gram = centred.T @ centred
    gram.diagonal().add_(RIDGE * gram.diagonal().mean() + 1e-9)
    weight = torch.linalg.solve(gram, centred.T @ y)
    network.output.weight.copy_(weight.T)
    network.output.bias.copy_(y.mean(0) - x.mean(0) @ weight)
    return network


def tutor(run: Run, banks: Sequence[Bank], augmenter: Augmenter, width: int) -> Network:
    """A CNN14 with an output for each class. The first bank is the newest domain's."""
    settings, teacher, lead = run.settings, Teacher(run), run.newest_lead
    lessons, rng = Lessons(banks, augmenter, settings.crop_frames), seeded(settings.seed, "student")
    from_lead = width == lead.shape.width
    if from_lead:
        # The lead has learned from real audio, which is gone. It keeps that only if it is changed
        # little: from a solved output layer, at a low rate, and under its own batch norms.
        batches = (_crops(lessons, BATCH, rng) for _ in range(0, settings.sizes.rows, BATCH))
        network = _solve_output(frozen(with_outputs(lead, teacher.outputs)), teacher, batches)
    else:
        network = Network(Shape("cnn14", width, teacher.outputs))

    def draw(count: int, rng: Generator) -> tuple[Tensor, Tensor]:
        log_mels = torch.from_numpy(_crops(lessons, count, rng))
        return log_mels, teacher(log_mels)

    effort, pace, embedding_weight = FROM_LEAD if from_lead else FROM_SCRATCH
    clips = sum(domain.clips for domain in run.domains) / len(run.domains)
    course = Course(
        "student",
        round(effort * settings.steps(clips)),
        settings.sizes.batch,
        pace * settings.sizes.learning_rate,
        settings.seed,
        loss=partial(teacher.loss, embedding_weight),
        keeps_norms=from_lead,
    )
    network = fit(network.requires_grad_(), draw, course)

    # Pooling over a whole window gives other embeddings than over a crop.
    network = frozen(with_outputs(network, len(run.classes), multi_label=run.head.multi_label))
    examples, count = views_of(run, banks, 2 * settings.sizes.rows, rng)
    batches = (
        windows for windows, _ in batched(progress(examples, "student: output layer", count))
    )
    return _solve_output(network, teacher, batches)
