"""Where and how training runs: device, precision and seeds."""

import os
import zlib
from functools import cache

import numpy as np
import torch
from numpy.random import Generator

from foil_edge.errors import FoilError
from foil_edge.runtime.memory import keep_freed_memory


@cache
def device() -> torch.device:
    if not torch.cuda.is_available():
        keep_freed_memory()
        return torch.device("cpu")
    number, count = int(os.environ.get("LOCAL_RANK", 0)), torch.cuda.device_count()
    if number >= count:
        raise FoilError(f"Each process needs a GPU of its own. Give --nproc-per-node {count}.")
    # Float32 convolutions would otherwise keep only ten bits, and stray from a processor's scores.
    torch.backends.cudnn.allow_tf32 = False
    return torch.device("cuda", number)


@cache
def _has_bfloat16() -> bool:
    if device().type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    return any(torch.cpu.get_capabilities().get(name) for name in ("avx512_bf16", "amx_bf16"))


def mixed_precision(on_processor: bool = True) -> torch.autocast:
    """bfloat16 where the hardware has it. Emulated, it is slower than float32."""
    enabled = _has_bfloat16() and (on_processor or device().type == "cuda")
    return torch.autocast(device().type, torch.bfloat16, enabled=enabled)


def seeded(seed: int, *purpose: str | int) -> Generator:
    """Random numbers for one purpose, from NumPy and from torch, whatever was drawn before.

    A purpose is a fixed word, a domain or a network's name, and never text that users read.
    """
    rng = np.random.default_rng([seed, *(zlib.crc32(str(part).encode()) for part in purpose)])
    torch.manual_seed(int(rng.integers(2**63)))
    return rng
