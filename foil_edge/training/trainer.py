"""Training one network, with checkpoints that outlive a kill."""

import math
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import torch
from numpy.random import Generator
from torch import Tensor, nn
from torch.nn import functional as F
from torch.nn.parallel import DistributedDataParallel

from foil_edge.console import progress, say
from foil_edge.errors import FoilError
from foil_edge.storage.durable import write_whole
from foil_edge.training.device import device, mixed_precision, seeded
from foil_edge.training.distributed import broadcast, rank, world_size
from foil_edge.training.models.backbone import Backbone, frozen
from foil_edge.training.muon import Muon
from foil_edge.training.tensor_io import from_bytes, to_bytes

SAVE_EVERY_S = 20.0
WARM_UP = 0.15
WEIGHT_DECAY = 0.05
MUON_PACE = 16.0  # its rate, against AdamW's

# (examples, random numbers) -> log-mels, and the target of every output
Draw = Callable[[int, Generator], tuple[Tensor, Tensor]]
Loss = Callable[[Tensor, Tensor], Tensor]


@dataclass(frozen=True)
class Schedule:
    name: str
    steps: int
    batch: int
    learning_rate: float
    seed: int
    checkpoint: Path | None = None
    loss: Loss = F.cross_entropy
    freezes_norms: bool = False  # the batch norms' statistics stay as they are
    uses_muon: bool = False  # for the convolutions of a network that starts from nothing


class _Logits(nn.Module):
    def __init__(self, network: Backbone) -> None:
        super().__init__()
        self.network = network

    def forward(self, log_mels: Tensor) -> Tensor:
        return self.network.output(self.network(log_mels))


class _Optimizers:
    """Muon for the convolutions, if the schedule says so, and AdamW for the rest."""

    def __init__(self, trained: list[nn.Parameter], schedule: Schedule) -> None:
        kernels = [each for each in trained if schedule.uses_muon and each.ndim == 4]
        others = [each for each in trained if not schedule.uses_muon or each.ndim != 4]
        adam = torch.optim.AdamW(others, weight_decay=WEIGHT_DECAY, fused=True)
        self._paces = {adam: 1.0, Muon(kernels): MUON_PACE}
        self.states = [
            (parameter, optimizer.state[parameter])
            for optimizer in self._paces
            for parameter in optimizer.param_groups[0]["params"]
        ]

    def step(self, learning_rate: float) -> None:
        for optimizer, pace in self._paces.items():
            optimizer.param_groups[0]["lr"] = pace * learning_rate
            optimizer.step()
            optimizer.zero_grad()


def _save(path: Path, network: Backbone, optimizers: _Optimizers, step: int) -> None:
    tensors = {"step": torch.tensor(step), **network.state_dict()}
    for index, (_, state) in enumerate(optimizers.states):
        tensors |= {f"{index}/{name}": value for name, value in state.items()}
    write_whole(path, to_bytes(tensors))


def _resume(path: Path | None, network: Backbone, optimizers: _Optimizers) -> int:
    tensors = broadcast(lambda: from_bytes(path.read_bytes()) if path and path.exists() else {})
    if not tensors:
        return 0
    network.load_state_dict({name: tensors.pop(name) for name in network.state_dict()})
    step = int(tensors.pop("step"))
    for key, value in tensors.items():
        index, name = key.split("/")
        parameter, state = optimizers.states[int(index)]
        # The fused optimizer walks memory, so its state must be laid out as the parameter is.
        laid_out = torch.empty_like(parameter).copy_(value) if name != "step" else value
        state[name] = laid_out.to(device())
    return step


def fit(network: Backbone, draw: Draw, schedule: Schedule) -> Backbone:
    """Train the parameters that require gradients, and return the network frozen."""
    trained = [parameter for parameter in network.parameters() if parameter.requires_grad]
    frozen(network).train(not schedule.freezes_norms)
    for parameter in trained:
        parameter.requires_grad_()
    optimizers = _Optimizers(trained, schedule)
    first = _resume(schedule.checkpoint, network, optimizers)
    if first:
        say(f"{schedule.name}: resuming at step {first} of {schedule.steps}")
    logits_of = DistributedDataParallel(_Logits(network)) if world_size() > 1 else _Logits(network)
    saved = time.monotonic()
    for step in progress(range(first, schedule.steps), f"{schedule.name}: training"):
        done = (step + 1) / schedule.steps
        rate = min(
            done / WARM_UP, math.cos(math.pi / 2 * max(0, done - WARM_UP) / (1 - WARM_UP)) ** 2
        )
        rng = seeded(schedule.seed, schedule.name, step, rank())
        log_mels, targets = draw(max(2, schedule.batch // world_size()), rng)
        with mixed_precision(network.gains_from_bfloat16):
            logits = logits_of(log_mels.to(device()))
        schedule.loss(logits.float(), targets.to(device())).backward()
        optimizers.step(schedule.learning_rate * rate)
        if (
            schedule.checkpoint
            and rank() == 0
            and (done == 1 or time.monotonic() - saved > SAVE_EVERY_S)
        ):
            _save(schedule.checkpoint, network, optimizers, step + 1)
            saved = time.monotonic()
    with torch.no_grad():
        for parameter in trained:  # half precision costs no accuracy, and halves the run's size
            parameter.copy_(parameter.half())
    if not all(tensor.isfinite().all() for tensor in network.state_dict().values()):
        raise FoilError(f"Training {schedule.name} diverged. Lower the learning rate.")
    return frozen(network)
