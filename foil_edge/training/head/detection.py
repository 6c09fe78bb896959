"""A run's detectors: which examples they learn from, and keeping those as networks are added."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import takewhile

import numpy as np
import torch
from numpy.typing import NDArray

from foil_edge.audio.frontend import Floats
from foil_edge.runtime.head import concatenate
from foil_edge.training.data.augment import Augmenter
from foil_edge.training.data.mel_cache import MelCache
from foil_edge.training.data.sampler import batched, sample_windows
from foil_edge.training.device import seeded
from foil_edge.training.head.detector import FROM_SCRATCH, PRETRAINED, fit_detectors, fit_overlap
from foil_edge.training.head.embeddings import Embeddings
from foil_edge.training.head.examples import (
    NOTHING,
    Embed,
    Examples,
    domain_examples,
    replay_negatives,
)
from foil_edge.training.head.feature_generation import completed
from foil_edge.training.models.backbone import embed_batch
from foil_edge.training.negatives import other_sounds
from foil_edge.training.replay.schedule import is_wide, replay_sample
from foil_edge.training.run import ExpertNetwork, FloatScorer, Run, StoredDetectors

# Gives the function that embeds batches of windows of so many frames with one network.
Embedder = Callable[[ExpertNetwork, int], Embed]

FULL_EFFORT_ROWS = 1500  # a preset that stores fewer embeddings also makes fewer mixtures
WIDE_EFFORT = 0.02  # for an imported network of the paper's size, which may have only a processor
MOST_GENERATION_EXAMPLES = 3000
BACKGROUND_WINDOWS, BACKGROUND_MARGIN = 300, 0.05


def float_embedder(expert: ExpertNetwork, frames: int) -> Embed:
    return lambda windows: embed_batch(expert.network, torch.from_numpy(windows)).numpy()


class ExampleMaker:
    """Embeds mixtures with the networks that the run has now."""

    def __init__(self, run: Run, embedder: Embedder = float_embedder) -> None:
        self._run, self._others = run, other_sounds(run)
        self._embeds = [embedder(run.networks[n], run.window_frames) for n in run.system.networks]
        self._effort = min(1.0, run.settings.sizes.rows / FULL_EFFORT_ROWS)
        if all(expert.quantization for expert in run.networks.values()):
            self._effort = min(1.0, 2.5 * self._effort)  # INT8 is quick enough for all
        elif run.head_kind == "linear" and is_wide(run):
            self._effort = WIDE_EFFORT

    def _embed(self, windows: Floats) -> Floats:
        return concatenate([embed(windows) for embed in self._embeds])

    def negatives(self) -> Examples:
        run, rng = self._run, seeded(self._run.settings.seed, "negatives")
        return replay_negatives(self._others, run.window_frames, self._embed, rng, self._effort)

    def of(self, domain: str, clips: MelCache, validation: Sequence[int] = ()) -> Examples:
        frames, rng = self._run.window_frames, seeded(self._run.settings.seed, domain, "mixtures")
        earlier = takewhile(lambda each: each.name != domain, self._run.domains)
        first_clip = sum(each.clips for each in earlier)
        return domain_examples(
            clips, validation, self._others, frames, self._embed, rng, first_clip, self._effort
        )


def _earlier_examples(run: Run) -> Examples | None:
    """A run of format 1 has no mixtures, so its plain embeddings stand in for them."""
    stored = run.system.embeddings
    if run.examples or not stored.sounds:
        return run.examples
    nothing = np.full((len(stored), 2), NOTHING, np.int16)
    labels = np.stack([stored.labels.numpy().astype(np.int16), nothing[:, 0]], 1)
    ages_s, no = np.zeros(nothing.shape, np.float16), np.zeros(len(stored), bool)
    values = stored.values.half().numpy()
    return Examples(values, labels, nothing.astype(np.int32), ages_s, nothing, no, no)


def _as_embeddings(examples: Examples) -> Embeddings:
    values, labels = torch.from_numpy(examples.embeddings), torch.from_numpy(examples.labels[:, 0])
    return Embeddings(values.float(), labels.long())


def _completed(old: Examples, known: Examples, before: Run, run: Run) -> Examples:
    """With generated features for the networks that `run` has added."""
    added = run.system.networks[len(before.system.networks) :]
    sizes = [run.backbones[name].embedding_size for name in added]
    picks = seeded(run.settings.seed, "generation").permutation(len(known))
    pairs = _as_embeddings(known.subset(picks[:MOST_GENERATION_EXAMPLES]))
    values = completed(_as_embeddings(old), pairs, sizes, "mlp", run.settings.sizes).values
    return replace(old, embeddings=values.half().numpy())


def with_examples(
    before: Run,
    run: Run,
    clips: dict[str, MelCache],
    validation: Sequence[int] = (),
    embedder: Embedder = float_embedder,
) -> Run:
    """`run` is `before` with a new domain. `validation` indexes the last of `clips`, by domain."""
    maker, old = ExampleMaker(run, embedder), _earlier_examples(before)
    is_unchanged = before.system.networks == run.system.networks
    negatives = before.negatives if before.negatives and is_unchanged else maker.negatives()
    *replayed, (domain, newest) = clips.items()
    if old is None and before.classes:  # a checkpoint came with no clips
        replayed += replay_sample(before).items()
    parts = [*(maker.of(*each) for each in replayed), maker.of(domain, newest, validation)]
    if old and not is_unchanged:
        old = _completed(old, Examples.concatenate([*parts, negatives]), before, run)
    examples = Examples.concatenate([old, *parts] if old else parts)
    return replace(run, examples=examples, negatives=negatives)


def _known_sizes(run: Run) -> NDArray[np.int64]:
    """For each class, how much of the embedding there was when it last had clips.

    Features that were generated from a domain without the class are not what it really gives.
    """
    sizes, size = np.zeros(len(run.classes), np.int64), 0
    first, *later = (run.networks[name] for name in run.system.networks)
    for domain in run.domains:
        size += sum(each.network.embedding_size for each in later if each.expert == domain.name)
        sizes[domain.class_labels] = size
    return sizes + first.network.embedding_size


def with_detectors(run: Run) -> Run:
    """Fitted to the run's examples and negatives."""
    assert run.examples and run.negatives
    examples, count = Examples.concatenate([run.examples, run.negatives]), len(run.classes)
    layers, sizes = 3 if count > 1 else 2, _known_sizes(run)
    weights = np.zeros((layers, count, examples.embeddings.shape[1]), np.float32)
    biases, figures = np.zeros((layers, count), np.float32), np.zeros((2, count), np.float32)
    calibration = PRETRAINED if run.is_pretrained else FROM_SCRATCH
    # A pretrained network's detectors learn background as it is. More weight costs true events.
    user_examples = 0 if run.is_pretrained else len(run.examples)
    for size in np.unique(sizes):
        narrowed, own = replace(examples, embeddings=examples.embeddings[:, :size]), sizes == size
        *fitted, found, false = fit_detectors(
            narrowed, count, run.window_s, calibration, user_examples
        )
        if count > 1:
            fitted.append(fit_overlap(narrowed, count))
        for at, layer in enumerate(fitted):
            weights[at, own, :size], biases[at, own] = layer.weight[own], layer.bias[own]
        figures[:, own] = np.array([found, false], np.float32)[:, own]
    detectors = StoredDetectors(weights, biases, *figures)
    return replace(run, detectors=detectors, gate=None, thresholds=[0.5] * count)


def with_thresholds_over(run: Run, background: MelCache) -> Run:
    """A multi-label network's outputs are its detectors. None may fire on the user's background."""
    scorer, rng = FloatScorer(run), seeded(run.settings.seed, "background")
    count = min(BACKGROUND_WINDOWS, 4 * int(background.windows_in(run.window_frames).sum()))
    embeds = [float_embedder(each, run.window_frames) for each in run.networks.values()]
    augmenter, peaks = Augmenter(run.front_end, "light"), []
    for windows, _ in batched(sample_windows(background, count, run.window_frames, augmenter, rng)):
        embeddings = [embed(windows) for embed in embeds]
        peaks.append(scorer.predict(embeddings).probabilities.max(0))
    wanted = np.minimum(np.max(peaks, 0) + BACKGROUND_MARGIN, 1)
    return replace(run, thresholds=np.maximum(run.thresholds, wanted).round(3).tolist())
