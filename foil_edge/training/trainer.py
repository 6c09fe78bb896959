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
from foil_edge.training.tensor_io import from_bytes, to_bytes

SAVE_EVERY_S = 20.0
WARM_UP = 0.15
WEIGHT_DECAY = 0.05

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


class _Logits(nn.Module):
    def __init__(self, network: Backbone) -> None:
        super().__init__()
        self.network = network

    def forward(self, log_mels: Tensor) -> Tensor:
        return self.network.output(self.network(log_mels))


def _save(path: Path, network: Backbone, optimizer: torch.optim.Optimizer, step: int) -> None:
    tensors = {"step": torch.tensor(step), **network.state_dict()}
    for index, state in optimizer.state_dict()["state"].items():
        tensors |= {f"{index}/{name}": value for name, value in state.items()}
    write_whole(path, to_bytes(tensors))


def _resume(path: Path | None, network: Backbone, optimizer: torch.optim.Optimizer) -> int:
    tensors = broadcast(lambda: from_bytes(path.read_bytes()) if path and path.exists() else {})
    if not tensors:
        return 0
    network.load_state_dict({name: tensors.pop(name) for name in network.state_dict()})
    step, parameters = int(tensors.pop("step")), optimizer.param_groups[0]["params"]
    for key, value in tensors.items():
        index, name = key.split("/")
        parameter = parameters[int(index)]
        # The fused optimizer walks memory, so its state must be laid out as the parameter is.
        laid_out = torch.empty_like(parameter).copy_(value) if name != "step" else value
        optimizer.state[parameter][name] = laid_out.to(device())
    return step


def fit(network: Backbone, draw: Draw, schedule: Schedule) -> Backbone:
    """Train the parameters that require gradients, and return the network frozen."""
    trained = [parameter for parameter in network.parameters() if parameter.requires_grad]
    frozen(network).train(not schedule.freezes_norms)
    for parameter in trained:
        parameter.requires_grad_()
    optimizer = torch.optim.AdamW(trained, weight_decay=WEIGHT_DECAY, fused=True)
    first = _resume(schedule.checkpoint, network, optimizer)
    if first:
        say(f"{schedule.name}: resuming at step {first} of {schedule.steps}")
    logits_of = DistributedDataParallel(_Logits(network)) if world_size() > 1 else _Logits(network)
    saved = time.monotonic()
    for step in progress(range(first, schedule.steps), f"{schedule.name}: training"):
        done = (step + 1) / schedule.steps
        rate = min(
            done / WARM_UP, math.cos(math.pi / 2 * max(0, done - WARM_UP) / (1 - WARM_UP)) ** 2
        )
        optimizer.param_groups[0]["lr"] = schedule.learning_rate * rate
        rng = seeded(schedule.seed, schedule.name, step, rank())
        log_mels, targets = draw(max(2, schedule.batch // world_size()), rng)
        with mixed_precision(network.gains_from_bfloat16):
            logits = logits_of(log_mels.to(device()))
        optimizer.zero_grad()
        schedule.loss(logits.float(), targets.to(device())).backward()
        optimizer.step()
        if (
            schedule.checkpoint
            and rank() == 0
            and (done == 1 or time.monotonic() - saved > SAVE_EVERY_S)
        ):
            _save(schedule.checkpoint, network, optimizer, step + 1)
            saved = time.monotonic()
    with torch.no_grad():
        for parameter in trained:  # half precision costs no accuracy, and halves the run's size
            parameter.copy_(parameter.half())
    if not all(tensor.isfinite().all() for tensor in network.state_dict().values()):
        raise FoilError(f"Training {schedule.name} diverged. Lower the learning rate.")
    optimizer.zero_grad()
    return frozen(network)
