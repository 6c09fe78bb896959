"""The processes that `torchrun` starts, working as one. Without it, there is only this one."""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager, redirect_stderr
from datetime import timedelta
from typing import Any, TypeVar

import torch
from torch import distributed

from foil_edge.errors import FoilError
from foil_edge.training.device import device

T = TypeVar("T")


def rank() -> int:
    return distributed.get_rank() if distributed.is_initialized() else 0


def is_first() -> bool:
    """Like `rank() == 0`, but it also holds outside `process_group`."""
    return int(os.environ.get("RANK", 0)) == 0


def world_size() -> int:
    return distributed.get_world_size() if distributed.is_initialized() else 1


@contextmanager
def process_group() -> Iterator[None]:
    """Join the other processes, if `torchrun` started any. Only the first reports progress."""
    if int(os.environ.get("WORLD_SIZE", 1)) == 1:
        yield
        return
    on_gpu = device().type == "cuda"
    if on_gpu:
        torch.cuda.set_device(device())
    # One may wait long for another that reads audio or saves the run.
    distributed.init_process_group("nccl" if on_gpu else "gloo", timeout=timedelta(days=1))
    try:
        if rank() == 0:
            yield
        else:
            with open(os.devnull, "w") as nowhere, redirect_stderr(nowhere):  # noqa: PTH123
                yield
    finally:
        distributed.destroy_process_group()


def broadcast(compute: Callable[[], T]) -> T:
    """Compute in the first process, which alone has the run's folder, and give all the result."""
    if world_size() == 1:
        return compute()
    box: list[Any] = [None]
    if rank() == 0:
        try:
            box[0] = compute()
        except FoilError as error:
            box[0] = error
    distributed.broadcast_object_list(box)
    if isinstance(box[0], FoilError):
        raise box[0]
    return box[0]


def all_gather(share: dict[int, T]) -> dict[int, T]:
    """Every process's share of numbered results."""
    if world_size() == 1:
        return share
    shares: list[Any] = [None] * world_size()
    distributed.all_gather_object(shares, share)
    return {number: item for each in shares for number, item in each.items()}
