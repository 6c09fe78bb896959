"""Training one network, with progress that outlives a kill."""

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
from foil_edge.training.models.backbone import Network, frozen
from foil_edge.training.distributed import from_first, rank, team_size
from foil_edge.training.tensor_io import from_bytes, to_bytes

SAVE_EVERY_S = 20.0
WARM_UP = 0.15
WEIGHT_DECAY = 0.05

# (examples, random numbers) -> log-mels, and the target of every output
Draw = Callable[[int, Generator], tuple[Tensor, Tensor]]
Loss = Callable[[Tensor, Tensor], Tensor]


@dataclass(frozen=True)
class Course:
    name: str
    steps: int
    batch: int
    learning_rate: float
    seed: int
    progress_file: Path | None = None
    loss: Loss = F.cross_entropy
    keeps_norms: bool = False  # the batch norms' statistics stay as they are


class _Logits(nn.Module):
    def __init__(self, network: Network) -> None:
        super().__init__()
        self.network = network

    def forward(self, log_mels: Tensor) -> Tensor:
        return self.network.output(self.network(log_mels))


def _save(path: Path, network: Network, optimizer: torch.optim.Optimizer, step: int) -> None:
    tensors = {"step": torch.tensor(step), **network.state_dict()}
    for index, state in optimizer.state_dict()["state"].items():
        tensors |= {f"{index}/{name}": value for name, value in state.items()}
    write_whole(path, to_bytes(tensors))


def _resume(path: Path | None, network: Network, optimizer: torch.optim.Optimizer) -> int:
    tensors = from_first(lambda: from_bytes(path.read_bytes()) if path and path.exists() else {})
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


def fit(network: Network, draw: Draw, course: Course) -> Network:
    """Train the parameters that require gradients, and return the network frozen."""
    trained = [parameter for parameter in network.parameters() if parameter.requires_grad]
    frozen(network).train(not course.keeps_norms)
    for parameter in trained:
        parameter.requires_grad_()
    optimizer = torch.optim.AdamW(trained, weight_decay=WEIGHT_DECAY, fused=True)
    first = _resume(course.progress_file, network, optimizer)
    if first:
        say(f"{course.name}: resuming at step {first} of {course.steps}")
    logits_of = DistributedDataParallel(_Logits(network)) if team_size() > 1 else _Logits(network)
    saved = time.monotonic()
    for step in progress(range(first, course.steps), f"{course.name}: training"):
        done = (step + 1) / course.steps
        rate = min(
            done / WARM_UP, math.cos(math.pi / 2 * max(0, done - WARM_UP) / (1 - WARM_UP)) ** 2
        )
        optimizer.param_groups[0]["lr"] = course.learning_rate * rate
        rng = seeded(course.seed, course.name, step, rank())
        log_mels, targets = draw(max(2, course.batch // team_size()), rng)
        with mixed_precision():
            logits = logits_of(log_mels.to(device()))
        optimizer.zero_grad()
        course.loss(logits.float(), targets.to(device())).backward()
        optimizer.step()
        if (
            course.progress_file
            and rank() == 0
            and (done == 1 or time.monotonic() - saved > SAVE_EVERY_S)
        ):
            _save(course.progress_file, network, optimizer, step + 1)
            saved = time.monotonic()
    with torch.no_grad():
        for parameter in trained:  # half precision costs no accuracy, and halves the run's size
            parameter.copy_(parameter.half())
    if not all(tensor.isfinite().all() for tensor in network.state_dict().values()):
        raise FoilError(f"Training {course.name} diverged. Lower the learning rate.")
    optimizer.zero_grad()
    return frozen(network)
