"""What decides a run's events: the gate against background, and each class's threshold."""

import numpy as np
import torch
from torch import Tensor

from foil_edge.training.data.augment import Augmenter
from foil_edge.training.data.mel_cache import BACKGROUND_LABEL, Bank
from foil_edge.training.head.prototypes import choose_thresholds, fit_gate
from foil_edge.training.device import seeded
from foil_edge.training.replay.schedule import WIDE, recall_few
from foil_edge.training.head.embeddings import backgrounds, embed, stacked, views
from foil_edge.training.run import FloatScorer, Run

ROWS_RANGE = (100, 1000)


def _count(run: Run) -> int:
    if run.lone_network and run.lone_network.shape.width > WIDE:
        return ROWS_RANGE[0]
    return int(np.clip(run.settings.sizes.rows, *ROWS_RANGE))


def _fit(run: Run, rows: Tensor, labels: Tensor) -> None:
    networks, count = run.first_system.networks, _count(run)
    rng, members = seeded(run.settings.seed, "gate"), {name: run.members[name] for name in networks}
    examples = backgrounds(count, run.settings.window_frames, Augmenter("strong"), rng)
    generated = embed(members, examples, count, "generated background").of(networks)
    is_sound = labels != BACKGROUND_LABEL
    run.gate = fit_gate(rows[is_sound], labels[is_sound], [generated, rows[~is_sound]])


def gate_lone_network(run: Run, banks: list[Bank]) -> None:
    """A lone network has no rows of its classes, so examples stand in for them."""
    system, frames = run.first_system, run.settings.window_frames
    rng, each = seeded(run.settings.seed, "lone"), -(-_count(run) // len(banks))
    examples = (x for bank in banks for x in views(bank, each, frames, Augmenter("strong"), rng))
    rows = embed(run.members, examples, each * len(banks), "rows of replay")
    _fit(run, stacked(rows.of(system.networks), system.rows), torch.cat([rows.labels, run.labels]))


def gate_imported(run: Run) -> None:
    """The first gate and thresholds of a checkpoint, both from replay."""
    (bank,) = recall_few(run).values()
    gate_lone_network(run, [bank])
    scorer, rng = FloatScorer(run), seeded(run.settings.seed, "thresholds")
    crops = (bank.window(index, run.settings.crop_frames, rng) for index in range(len(bank)))
    chances = np.stack([scorer.score(crop).probabilities for crop in crops])
    run.thresholds = choose_thresholds(torch.from_numpy(chances), torch.from_numpy(bank.labels))


def refit_gate(run: Run) -> None:
    if run.lone_network:
        return gate_lone_network(run, list(recall_few(run).values()))
    system = run.first_system
    # Without feature generation, old rows lack the newest network's part, and cannot be used.
    whole = system.rows[:, -run.members[system.networks[-1]].network.shape.embedding_size :].any(1)
    rows, labels = system.rows[whole], run.labels[whole]
    _fit(run, rows, labels)
    run.thresholds = choose_thresholds((rows @ system.stages[-1].prototypes.T).softmax(1), labels)
