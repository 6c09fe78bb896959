"""Training one network to answer as a whole run does.

The student regresses the teacher's class logits, its detectors' logits and all its embeddings, on
the very crop that both see. The embeddings say far more than the classes do.
"""

import sys
from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from itertools import islice
from typing import NamedTuple

import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor
from torch.nn import functional as F

from foil_edge.audio.frontend import Floats, FrontEnd
from foil_edge.console import progress
from foil_edge.runtime.head import concatenate
from foil_edge.training.data.augment import Augmenter
from foil_edge.training.data.mel_cache import MelCache
from foil_edge.training.data.mixing import Mixer
from foil_edge.training.data.sampler import BATCH, CropSampler, batched, overlaid
from foil_edge.training.device import seeded
from foil_edge.training.experts import with_outputs
from foil_edge.training.head import detector
from foil_edge.training.head.detection import Embedder
from foil_edge.training.head.embeddings import sample_evenly
from foil_edge.training.head.linear import ridge_regression
from foil_edge.training.models.backbone import Backbone, Dimensions, embed_batch, frozen
from foil_edge.training.models.registry import build
from foil_edge.training.negatives import for_networks, stored_sounds, synthesized_sounds
from foil_edge.training.run import FloatScorer, Run, StoredDetectors
from foil_edge.training.trainer import Schedule, fit


class Recipe(NamedTuple):
    effort: float  # times the steps that one domain gets
    batch: float  # times its batch
    pace: float  # times its learning rate
    embedding_weight: float  # in the loss, against the logits
    mixture_share: float  # of a batch are mixtures, and the rest augmented crops


FINE_TUNED, FROM_SCRATCH = Recipe(4 / 3, 1, 1 / 15, 4, 0.4), Recipe(4, 1, 1, 16, 0.75)
MIXED_SHARE = 0.4  # of crops have a second one added
MIXTURE_KINDS = 0.56, 0.4, 0.04  # classes, other sounds, and generated background
# Replay is little like real sound to any network but the one that made it. So synthesized sounds
# are drawn this many times as often, from a supply that is this many times the usual one.
SYNTHESIZED_WEIGHT, SYNTHESIZED_SUPPLY = 5, 3
DETECTOR_ROWS, DETECTOR_PENALTY = 10, 1.0  # times `rows` mixtures fit the student's detectors
LEAST_PROBABILITY = 1e-4  # the student need not tell smaller ones apart
RIDGE = 0.1  # of an embedding value's mean variance


class Teacher:
    """A run, answering to windows of one length."""

    def __init__(self, run: Run, embedder: Embedder, frames: int) -> None:
        self._embeds = [embedder(expert, frames) for expert in run.networks.values()]
        self._scorer, self._classes = FloatScorer(run), len(run.classes)
        self._logits = self._classes * (2 if run.detectors else 1)
        self.outputs = self._logits + sum(each.embedding_size for each in run.backbones.values())

    def _embed(self, log_mels: Tensor) -> list[Floats]:
        return [embed(log_mels.numpy()) for embed in self._embeds]

    def detect(self, log_mels: Tensor) -> Floats:
        """The logits of presence, and then those of recency: (examples, 2 * classes)."""
        logits, spans = self._scorer.logits(self._embed(log_mels)), self._scorer.head.spans
        return np.hstack([logits[:, spans["detectors"]], logits[:, spans["recency"]]])

    @torch.no_grad()
    def __call__(self, log_mels: Tensor) -> Tensor:
        """The logits, then the embeddings, scaled to a mean square of one: (examples, outputs)."""
        embeddings, head = self._embed(log_mels), self._scorer.head
        outputs = self._scorer.logits(embeddings)
        chances = torch.from_numpy(head.probabilities(outputs))
        detected = torch.from_numpy(outputs[:, head.spans.get("detectors", slice(0))])
        if head.multi_label:
            logits = chances.logit(LEAST_PROBABILITY)
        else:
            logits = chances.clamp_min(LEAST_PROBABILITY).log()
            logits -= logits.mean(1, keepdim=True)
        joined = torch.from_numpy(concatenate(embeddings))
        return torch.cat([logits, detected, joined * (joined.shape[1] / len(embeddings)) ** 0.5], 1)

    def loss(self, embedding_weight: float, outputs: Tensor, targets: Tensor) -> Tensor:
        errors = F.mse_loss(outputs, targets, reduction="none")
        of_logits, of_embeddings = errors.tensor_split([self._logits], 1)
        return of_logits.mean() + embedding_weight * of_embeddings.mean()


def _crops(sampler: CropSampler, front_end: FrontEnd, count: int, rng: Generator) -> Floats:
    """Some are two sounds at once, within 10 dB. No label is needed, so any mixture will do."""
    crops = sampler.draw(count, rng)[0]
    for index in np.flatnonzero(rng.random(count) < MIXED_SHARE):
        crops[index] = overlaid(front_end, crops[index], crops[index - 1], rng.uniform(-10, 10))
    return crops


def _mixtures(
    run: Run, caches: Sequence[MelCache], stored: MelCache, frames: int, rng: Generator
) -> Iterator[Floats]:
    """Endless windows as a listener meets them: onsets, sounds over each other, and no class."""
    # A mixer remembers the clips that it has seen, so each cache needs its own.
    mixer, endless = partial(Mixer, run.front_end, frames, rng), sys.maxsize
    synthesized = synthesized_sounds(run, SYNTHESIZED_SUPPLY).cache(run.front_end)
    recorded = [cache.background for cache in caches] * (SYNTHESIZED_WEIGHT // 2)
    covers = list(filter(len, [stored, *[synthesized] * SYNTHESIZED_WEIGHT, *recorded]))
    sounds = filter(len, (cache.sounds for cache in caches))
    positives = [mixer().positives(cache, covers, endless) for cache in sounds]
    negatives = [mixer().negatives(c.subset(rng.permutation(len(c))), endless) for c in covers]
    kinds = [positives, negatives, [mixer().generated(endless)]]
    while True:
        if sources := kinds[rng.choice(len(kinds), p=MIXTURE_KINDS)]:
            yield next(sources[rng.integers(len(sources))]).log_mels


@torch.no_grad()
def _solve_output(network: Backbone, teacher: Teacher, batches: Iterable[Floats]) -> Backbone:
    """Set the output layer by ridge regression, to as many of the teacher's outputs as it has."""
    pairs = []
    for log_mels in map(torch.from_numpy, batches):
        wanted = teacher(log_mels)[:, : network.dimensions.outputs]
        pairs.append((embed_batch(network, log_mels), wanted.clone()))
    x, y = (torch.cat(each).double() for each in zip(*pairs, strict=True))
    centred = x - x.mean(0)
    gram = centred.T @ centred
    gram.diagonal().add_(RIDGE * gram.diagonal().mean() + 1e-9)
    weight = torch.linalg.solve(gram, centred.T @ y)
    network.output.weight.copy_(weight.T)
    network.output.bias.copy_(y.mean(0) - x.mean(0) @ weight)
    return network


def train_student(
    run: Run, caches: Sequence[MelCache], augmenter: Augmenter, width: int, embedder: Embedder
) -> Backbone:
    """A CNN14 with an output for each class. The first cache is the newest domain's."""
    settings, primary = run.settings, run.primary()
    teacher = Teacher(run, embedder, run.crop_frames)
    sampler, rng = CropSampler(caches, augmenter, run.crop_frames), seeded(settings.seed, "student")
    mixtures = _mixtures(run, caches, for_networks(stored_sounds(run)), run.crop_frames, rng)
    fine_tunes = (primary.dimensions.architecture, primary.dimensions.width) == ("cnn14", width)
    recipe = FINE_TUNED if fine_tunes else FROM_SCRATCH

    def examples_of(count: int, rng: Generator) -> Floats:
        mixed = min(round(recipe.mixture_share * count), count - 1)
        crops = _crops(sampler, run.front_end, count - mixed, rng)
        return np.stack([*crops, *islice(mixtures, mixed)])

    if fine_tunes:
        # The primary network learned from real audio, which is gone. It keeps that only if it is
        # changed little: from a solved output layer, at a low rate, and under its own batch norms.
        batches = (examples_of(BATCH, rng) for _ in range(0, settings.sizes.rows, BATCH))
        network = _solve_output(frozen(with_outputs(primary, teacher.outputs)), teacher, batches)
    else:
        network = build(
            Dimensions("cnn14", width, teacher.outputs, front_end=primary.dimensions.front_end)
        )

    def draw(count: int, rng: Generator) -> tuple[Tensor, Tensor]:
        log_mels = torch.from_numpy(examples_of(count, rng))
        return log_mels, teacher(log_mels)

    clips = sum(domain.clips for domain in run.domains) / len(run.domains)
    schedule = Schedule(
        "student",
        round(recipe.effort * settings.steps(clips)),
        round(recipe.batch * settings.sizes.batch),
        recipe.pace * settings.sizes.learning_rate,
        settings.seed,
        loss=partial(teacher.loss, recipe.embedding_weight),
        freezes_norms=fine_tunes,
        uses_muon=not fine_tunes,
    )
    network = fit(network.requires_grad_(), draw, schedule)

    # Pooling over a whole window gives other embeddings than over a crop.
    network = frozen(with_outputs(network, len(run.classes), multi_label=run.head.multi_label))
    examples, count = sample_evenly(
        caches, 2 * settings.sizes.rows, run.window_frames, settings.augmentation, rng
    )
    batches = (
        windows for windows, _ in batched(progress(examples, "student: output layer", count))
    )
    return _solve_output(network, Teacher(run, embedder, run.window_frames), batches)


@torch.no_grad()
def student_detectors(
    run: Run, network: Backbone, caches: Sequence[MelCache], embedder: Embedder
) -> StoredDetectors:
    """Layers over the student's embedding that give the logits of the run's own detectors."""
    assert run.detectors
    teacher = Teacher(run, embedder, run.window_frames)
    rng = seeded(run.settings.seed, "student", "detectors")
    mixtures, pairs = _mixtures(run, caches, stored_sounds(run), run.window_frames, rng), []
    batches = range(0, DETECTOR_ROWS * run.settings.sizes.rows, BATCH)
    for _ in progress(batches, "student: detectors"):
        windows = torch.from_numpy(np.stack(list(islice(mixtures, BATCH))))
        pairs.append((F.normalize(embed_batch(network, windows)).numpy(), teacher.detect(windows)))
    x, wanted = (np.concatenate(each) for each in zip(*pairs, strict=True))
    (weight, bias), left_out = ridge_regression(x, wanted, DETECTOR_PENALTY)
    # Regression draws logits towards their mean, which is far under the threshold. So each is
    # moved until it passes in as many windows as the teacher's does.
    for output, share in enumerate((wanted < 0).mean(axis=0)):
        bias[output] -= np.quantile(left_out[:, output], share) - np.quantile(
            wanted[:, output], share
        )
    shape, unmeasured = (2, len(run.classes)), np.full_like(run.detectors.found_percent, np.nan)
    layers = weight.reshape(*shape, -1), bias.reshape(shape)
    false = np.maximum(
        run.detectors.false_events_per_hour, detector.FROM_SCRATCH.false_events_per_hour
    )
    return StoredDetectors(*layers, unmeasured, false)
