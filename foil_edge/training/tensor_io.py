"""Named tensors as safetensors bytes."""

from pathlib import Path
from typing import Any

import safetensors
import safetensors.numpy
import safetensors.torch
import torch
from numpy.typing import NDArray
from torch import Tensor

from foil_edge.errors import FoilError
from foil_edge.storage.files import File, checked
from foil_edge.storage.writing import Writer


def to_bytes(tensors: dict[str, Tensor]) -> bytes:
    """A tensor that half precision holds exactly is stored in it."""

    def stored(tensor: Tensor) -> Tensor:
        is_exact = tensor.is_floating_point() and tensor.half().float().equal(tensor)
        dtype = torch.half if is_exact else tensor.dtype
        # A copy, since safetensors refuses tensors that share memory.
        return tensor.detach().to("cpu", dtype, copy=True).contiguous()

    return safetensors.torch.save({name: stored(tensor) for name, tensor in tensors.items()})


def as_tensors(arrays: dict[str, NDArray[Any]]) -> dict[str, Tensor]:
    tensors = {name: torch.from_numpy(array) for name, array in arrays.items()}
    return {name: t.float() if t.is_floating_point() else t for name, t in tensors.items()}


def from_bytes(content: bytes) -> dict[str, Tensor]:
    return as_tensors(safetensors.numpy.load(content))


def add_arrays(writer: Writer, stem: str, arrays: dict[str, NDArray[Any]]) -> File:
    # safetensors takes an array's memory as it lies.
    laid_out = {name: array.copy("C") for name, array in arrays.items()}
    return writer.add(stem, "safetensors", safetensors.numpy.save(laid_out))


def read_arrays(folder: Path, file: File) -> dict[str, NDArray[Any]]:
    try:
        return safetensors.numpy.load(checked(folder, file).read_bytes())
    except safetensors.SafetensorError as error:
        raise FoilError(f"{folder} is damaged: {file.name}: {error}") from None
