"""How much of each domain is sketched and replayed, and from which network."""

import copy

import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor, nn
from torch.nn import functional as F

from foil_edge.console import progress
from foil_edge.training.data.mel_cache import MelCache
from foil_edge.training.device import seeded
from foil_edge.training.distributed import all_gather, rank, world_size
from foil_edge.training.models.backbone import Backbone, frozen
from foil_edge.training.replay.inversion import invert_classes
from foil_edge.training.replay.sketches import Sketches, invert_sketches, sketch
from foil_edge.training.run import Domain, Run

BATCH = 32
LEAST_A_CLASS = 4
FULL_DOMAINS = 4  # beyond this many old domains, they share what that many would get
MOST_EXAMPLES = 2000
SAMPLE_EXAMPLES = 64
WIDE = 16  # channels; wider networks get a smaller sample


def _examples_for(run: Run, classes: int) -> int:
    return max(run.settings.sizes.replay_examples, min(LEAST_A_CLASS * classes, MOST_EXAMPLES))


def take_sketches(run: Run, network: Backbone, clips: MelCache, rng: Generator) -> Sketches:
    """They take the classes in turn, so that the first few already cover them."""
    frames = run.crop_frames
    picks = np.resize(clips.round_robin(frames, rng), _examples_for(run, len(set(clips.labels))))
    excerpts = [clips.excerpt(index, frames, rng) for index in picks.tolist()]
    return sketch(network, excerpts, torch.from_numpy(clips.labels[picks]), frames)


def sketches_of(run: Run, domain: str) -> Sketches | None:
    return run.sketches.get(domain) if run.method.replay == "sketch" else None


def _replayable(run: Run) -> list[Domain]:
    """Without sketches only classes can be replayed, and not the user's background."""
    return [d for d in run.domains if sketches_of(run, d.name) or d.class_labels]


class _Logistic(nn.Linear):
    def forward(self, embeddings: Tensor) -> Tensor:
        return super().forward(F.normalize(embeddings))


def _inverted_network(run: Run, domain: Domain) -> Backbone:
    """A frozen network's own output layer does not know the user's classes, but the head does."""
    network, stage = run.primary(domain.name), run.system.stages[-1]
    if stage.head != "logistic":
        return network
    network = copy.deepcopy(network)
    network.output = _Logistic(network.embedding_size, len(stage.weights))
    network.output.load_state_dict({"weight": stage.weights, "bias": stage.bias})
    return frozen(network)


def replay_domain(
    run: Run, domain: Domain, count: int, frames: int, at_hand: MelCache | None = None
) -> MelCache:
    """From a network of the domain's own expert. Example `i` is of sketch `i`, counting round."""
    seed, steps = run.settings.seed, run.settings.sizes.replay_steps
    network, sketches = _inverted_network(run, domain), sketches_of(run, domain.name)
    if sketches:
        sketches = sketches[torch.arange(count) % len(sketches.labels)]
        labels, frames = sketches.labels, sketches.frames
    else:
        shuffled = seeded(seed, domain.name).permutation(domain.class_labels)
        labels = torch.from_numpy(np.resize(shuffled, count))
    batches, made = list(enumerate(torch.arange(count).tensor_split(-(-count // BATCH)))), {}
    for number, picks in progress(batches[rank() :: world_size()], f"{domain.name}: replay"):
        rng = seeded(seed, "replay", domain.name, number)
        if sketches:
            made[number] = invert_sketches(network, sketches[picks], steps, at_hand, rng)
        else:
            made[number] = invert_classes(network, labels[picks], frames, steps, rng)
    examples = (example for _, batch in sorted(all_gather(made).items()) for example in batch)
    cache = MelCache(run.front_end)
    for example, label in zip(examples, labels.tolist(), strict=True):
        cache.add([example], label, loops=len(example) == frames)
    return cache


def replay_all(run: Run, at_hand: MelCache | None = None, rounds: int = 1) -> dict[str, MelCache]:
    """Replay to train on, by domain."""
    domains, replay = _replayable(run), {}
    for domain in domains:
        share, classes = min(1.0, FULL_DOMAINS / len(domains)), len(domain.labels)
        count = max(min(classes, MOST_EXAMPLES), round(share * _examples_for(run, classes)))
        replay[domain.name] = replay_domain(run, domain, rounds * count, run.crop_frames, at_hand)
    return replay


def is_wide(run: Run) -> bool:
    return max(network.dimensions.width for network in run.backbones.values()) > WIDE


def replay_sample(run: Run) -> dict[str, MelCache]:
    """A bounded sample of every domain, affordable on a processor even at the paper's size."""
    domains, total, frames = _replayable(run), SAMPLE_EXAMPLES, min(128, run.crop_frames)
    if is_wide(run):
        total, frames = total // 2, 64
    return {d.name: replay_domain(run, d, max(2, total // len(domains)), frames) for d in domains}
