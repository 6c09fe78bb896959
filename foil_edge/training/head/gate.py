"""What decides a run's events: the gate against background, and each class's threshold."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from foil_edge.runtime.head import GATE_KINDS
from foil_edge.training.data.augment import Augmenter
from foil_edge.training.data.mel_cache import MelCache
from foil_edge.training.data.sampler import background_windows, sample_windows
from foil_edge.training.device import seeded
from foil_edge.training.head.embeddings import Embeddings, embed
from foil_edge.training.head.prototypes import fit_directions
from foil_edge.training.replay.schedule import is_wide, replay_sample
from foil_edge.training.run import FloatScorer, Run

WINDOWS_RANGE = (100, 1000)
STEPS = 1500
THRESHOLD_RANGE = (0.4, 0.7)


def _spread_out(points: Tensor) -> Tensor:
    """Some that lie apart, as k-means++ picks them."""
    picks = [int(torch.randint(len(points), ()))]
    while len(picks) < GATE_KINDS:
        distances = torch.cdist(points, points[picks]).amin(1).square() + 1e-9
        picks.append(int(torch.multinomial(distances, 1)))
    return points[picks]


def _fit_gate(sounds: Embeddings, *backgrounds: Embeddings) -> Tensor:
    """Prototypes of kinds of sound, then of kinds of background, whose sets count the same."""
    sets = [each.values for each in backgrounds if each]
    # Sounds get half of the draws: each class is a group, and background is dealt into as many.
    classes = max(len(sounds.labels.unique()), len(sets))
    groups = [sounds.labels.unique(return_inverse=True)[1]]
    for number, values in enumerate(sets):
        mine = torch.arange(number, classes, len(sets))
        groups.append(-1 - mine[torch.arange(len(values)) % len(mine)])
    points, group = torch.cat([sounds.values, *sets]), torch.cat(groups)
    start = torch.cat([_spread_out(sounds.values), _spread_out(torch.cat(sets))])

    def loss(logits: Tensor, is_background: Tensor) -> Tensor:
        return F.cross_entropy(logits.view(-1, 2, GATE_KINDS).logsumexp(2), is_background)

    return fit_directions(start, points, (group < 0).long(), group, loss, STEPS, "gate")


def _thresholds(probabilities: Tensor, labels: Tensor) -> list[float]:
    """For each class, well under what three quarters of its own windows reach."""
    owns = (column[labels == label] for label, column in enumerate(probabilities.T))
    wanted = [0.6 * float(own.quantile(0.25)) if len(own) else 0.5 for own in owns]
    return np.clip(wanted, *THRESHOLD_RANGE).round(3).tolist()


def with_gate(run: Run, examples: Sequence[MelCache] = ()) -> Run:
    """A linear head has no stored embeddings, so `examples` or replay stand in for them."""
    system, frames, augmenter = run.system, run.window_frames, Augmenter(run.front_end)
    networks, stored = [run.backbones[name] for name in system.networks], system.embeddings
    rng, count = seeded(run.settings.seed, "gate"), np.clip(run.settings.sizes.rows, *WINDOWS_RANGE)
    if run.head_kind == "linear":
        examples = examples or list(replay_sample(run).values())
        count = WINDOWS_RANGE[0] if is_wide(run) else count
        each = -(-count // len(examples))
        windows = (x for c in examples for x in sample_windows(c, each, frames, augmenter, rng))
        stored += embed(networks, windows, each * len(examples), "embedding replay")
    # Without feature generation, old embeddings lack the newest network's part.
    stored = stored[stored.values[:, -networks[-1].embedding_size :].any(1)]
    noises = background_windows(count, frames, augmenter, rng)
    generated = embed(networks, noises, count, "embedding background")
    gate = run.widened(_fit_gate(stored.sounds, generated, stored.background), system.networks)
    if run.head_kind == "linear":
        return replace(run, gate=gate)
    run = replace(run, gate=gate, thresholds=[0.5] * len(run.classes))
    scorer = FloatScorer(run.with_stages({system.name: system.stages[-1]}))
    logits = scorer.logits(run.widened(stored.values, system.networks).numpy())
    probabilities = torch.from_numpy(scorer.head.from_logits(logits).probabilities)
    return replace(run, thresholds=_thresholds(probabilities, stored.labels))


def with_first_gate(run: Run) -> Run:
    """The gate and the thresholds of a checkpoint, both from replay."""
    (replay,) = replay_sample(run).values()
    run = with_gate(run, [replay])
    scorer, rng = FloatScorer(run), seeded(run.settings.seed, "thresholds")
    crops = (replay.window(index, run.crop_frames, rng) for index in range(len(replay)))
    chances = torch.from_numpy(np.stack([scorer.score(crop).probabilities for crop in crops]))
    return replace(run, thresholds=_thresholds(chances, torch.from_numpy(replay.labels)))
