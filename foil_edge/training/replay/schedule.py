"""What a run keeps of a domain for replay, and bringing a domain back from it."""

import numpy as np
import torch
from numpy.random import Generator

from foil_edge.training.data.mel_cache import BACKGROUND_LABEL, Bank
from foil_edge.training.device import seeded
from foil_edge.training.models.backbone import Network
from foil_edge.training.replay.inversion import Sketches, sketch, synthesize
from foil_edge.training.run import Domain, Run
from foil_edge.training.settings import Settings

LEAST_A_CLASS = 4
FULL_DOMAINS = 4  # beyond this many old domains, they share what that many would get
MOST_EXAMPLES = 2000
FEW = 64
WIDE = 16  # channels


def examples_for(settings: Settings, classes: int) -> int:
    return max(settings.sizes.replay_examples, min(LEAST_A_CLASS * classes, MOST_EXAMPLES))


def take_sketches(network: Network, bank: Bank, settings: Settings, rng: Generator) -> Sketches:
    """They take the classes in turn, so that the first few already cover them."""
    frames = settings.crop_frames
    picks = np.resize(bank.in_turn(frames, rng), examples_for(settings, len(set(bank.labels))))
    excerpts = [bank.excerpt(index, frames, rng) for index in picks.tolist()]
    return sketch(network, excerpts, torch.from_numpy(bank.labels[picks]), frames)


def _uses_sketches(run: Run, system: str, domain: Domain) -> bool:
    return domain.name in run.sketches and run.settings.systems[system].replay == "sketch"


def _replayable(run: Run, system: str) -> list[Domain]:
    """Without sketches only classes can be replayed, and not the user's background."""
    return [
        domain
        for domain in run.domains
        if _uses_sketches(run, system, domain) or set(domain.labels) - {BACKGROUND_LABEL}
    ]


def _recall(
    run: Run, system: str, domain: Domain, count: int, frames: int, like: Bank | None
) -> Bank:
    """Examples of a domain, from a network of its own expert."""
    settings, network = run.settings, run.lead(system, domain.name)
    aims: Sketches | torch.Tensor
    if _uses_sketches(run, system, domain):
        sketches = run.sketches[domain.name]
        aims = sketches[torch.arange(count) % len(sketches.labels)]
    else:
        labels = [label for label in domain.labels if label != BACKGROUND_LABEL]
        aims = torch.from_numpy(
            np.resize(seeded(settings.seed, domain.name).permutation(labels), count)
        )
    title = f"{domain.name}: replay"
    return synthesize(
        network, aims, frames, settings.sizes.replay_steps, settings.seed, title, like
    )


def recall_all(run: Run, system: str, like: Bank | None = None, rounds: int = 1) -> dict[str, Bank]:
    """Replay to train on, by domain. `like` is audio that is at hand."""
    domains, banks = _replayable(run, system), {}
    for domain in domains:
        share, classes = min(1.0, FULL_DOMAINS / len(domains)), len(domain.labels)
        count = max(min(classes, MOST_EXAMPLES), round(share * examples_for(run.settings, classes)))
        banks[domain.name] = _recall(
            run, system, domain, rounds * count, run.settings.crop_frames, like
        )
    return banks


def recall_few(run: Run) -> dict[str, Bank]:
    """A bounded sample of every domain, affordable on a processor even at the paper's size."""
    system = next(iter(run.systems))
    domains = _replayable(run, system)
    is_wide = max(member.network.shape.width for member in run.members.values()) > WIDE
    total, frames = (FEW // 2, 64) if is_wide else (FEW, min(128, run.settings.crop_frames))
    return {
        d.name: _recall(run, system, d, max(2, total // len(domains)), frames, None)
        for d in domains
    }
