"""Reading users' PANNs and DCASE 2026 Task 7 checkpoints."""

import pickle
import re
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from foil_edge.errors import FoilError
from foil_edge.training.models.backbone import Backbone, Dimensions
from foil_edge.training.models.cnn14 import Cnn14, Conv

DCASE_DOMAINS = ("D1", "D2", "D3")

_FRONT_END = ("spectrogram_extractor.", "logmel_extractor.")
_MEL_FILTERS = "logmel_extractor.melW"


def _numpy_parts() -> list[Any]:
    """What a pickled array or NumPy scalar is made of, as NumPy 1 and NumPy 2 name it."""
    builders = np.empty(0).__reduce__()[0], np.float64().__reduce__()[0]
    parts: list[Any] = [
        np.ndarray,
        np.dtype,
        *{type(np.dtype(code)) for code in "?bhilqBHILQefdUS"},
    ]
    for builder in builders:
        name = getattr(builder, "__name__", "")
        parts += [(builder, f"numpy.{core}.multiarray.{name}") for core in ("core", "_core")]
    return parts


def _load_weights(path: Path) -> dict[str, Tensor]:
    try:
        with torch.serialization.safe_globals(_numpy_parts()):
            stored = torch.load(path, map_location="cpu", weights_only=True)
    except OSError:
        raise
    except Exception as error:  # a damaged pickle raises nearly anything
        code = re.search(r"GLOBAL (\S+)", str(error))
        if isinstance(error, pickle.UnpicklingError) and code:
            raise FoilError(
                f"{path} holds more than weights: loading it would run {code[1]}. "
                "Save the network's state_dict() alone."
            ) from None
        raise FoilError(f"{path} is not a PyTorch checkpoint, or is damaged.") from None
    for wrapper in ("model", "state_dict", "model_state_dict"):
        if isinstance(stored, dict) and isinstance(stored.get(wrapper), dict):
            stored = stored[wrapper]
    if not isinstance(stored, dict):
        raise FoilError(f"{path} holds a {type(stored).__name__}, not a network's weights.")
    return {
        str(name).removeprefix("module."): value
        for name, value in stored.items()
        if isinstance(value, Tensor) and not str(name).endswith("num_batches_tracked")
    }


def _their_names(network: Backbone, norms: int | None) -> dict[str, str]:
    """Our modules' names to the checkpoint's. `norms` is the baseline's set, or None for PANNs."""
    if norms is None:
        names = {"input_norm": "bn0", "dense": "fc1", "output": "fc_audioset"}
    else:
        names = {"input_norm": f"bn0.{norms}", "output": "fc"}
    convs = [index for index, layer in enumerate(network.layers) if isinstance(layer, Conv)]
    for number, index in enumerate(convs):
        block, second = f"conv_block{number // 2 + 1}", number % 2
        names[f"layers.{index}.conv"] = f"{block}.conv{second + 1}"
        norm = f"bn{second + 1}" if norms is None else f"bn{'FS'[second]}.{norms}"
        names[f"layers.{index}.norm"] = f"{block}.{norm}"
    return names


def read_checkpoint(path: Path, domain: str | None) -> Backbone:
    """The network, with the batch norms of `domain` if it is the DCASE baseline."""
    # These have the very same tensors as Cnn14, and pool otherwise. Only the name tells.
    if re.search(r"decision.?level", str(path.absolute()), re.IGNORECASE):
        raise FoilError(
            f"{path} is named as one of PANNs' Cnn14_DecisionLevel networks, which would give "
            "wrong scores as a Cnn14. If it is a plain Cnn14, rename it."
        )
    weights = _load_weights(path)

    def mismatch(what: str) -> FoilError:
        return FoilError(f"{path} is neither a PANNs Cnn14 nor the DCASE baseline: {what}.")

    def rows_of(name: str) -> int:
        if name not in weights or not weights[name].ndim or not len(weights[name]):
            raise mismatch(f"it lacks {name}")
        return len(weights[name])

    is_dcase = any(name.startswith("bn0.0.") for name in weights)
    norms = None
    if is_dcase:
        if (domain or "D1").upper() not in DCASE_DOMAINS:
            raise FoilError(f"The baseline has batch norms for D1, D2 and D3, not for {domain}.")
        norms = DCASE_DOMAINS.index((domain or "D1").upper())
    width = rows_of("conv_block1.conv1.weight")
    outputs = rows_of("fc.weight" if is_dcase else "fc_audioset.weight")
    dimensions = Dimensions(
        "cnn14", width, outputs, is_dcase, dense=not is_dcase, multi_label=not is_dcase
    )
    with torch.device("meta"):
        network = Cnn14(dimensions)

    names, state = _their_names(network, norms), {}
    for ours, wanted in network.state_dict().items():
        module, _, leaf = ours.rpartition(".")
        theirs = f"{names[module]}.{leaf}"
        if leaf == "num_batches_tracked":
            state[ours] = torch.tensor(0)
            continue
        rows_of(theirs)
        found = weights.pop(theirs)
        if found.shape != wanted.shape:
            raise mismatch(f"{theirs} is {tuple(found.shape)}, not {tuple(wanted.shape)}")
        if not found.isfinite().all():
            raise FoilError(f"{path} is unusable: {theirs} holds NaN or infinity.")
        state[ours] = found.float().clone()
    for name in weights:
        other_norms = is_dcase and re.match(r"(bn0|conv_block\d\.bn[FS])\.\d+\.", name)
        if not other_norms and not name.startswith(_FRONT_END):
            raise mismatch(f"it has an extra tensor, {name}")
    if _MEL_FILTERS in weights:
        theirs_mel, our_mel = weights[_MEL_FILTERS].float().numpy().T, network.front_end.mel_filters
        if theirs_mel.shape != our_mel.shape or not np.allclose(theirs_mel, our_mel, atol=1e-4):
            raise mismatch(f"{_MEL_FILTERS} is not the 32 kHz, 50 to 14,000 Hz front end")
    if not state["input_norm.running_mean"].any():
        which = f"for {DCASE_DOMAINS[norms]}" if norms is not None else "at its input"
        raise FoilError(f"{path} is unusable: its batch norms {which} were never trained.")
    network.load_state_dict(state, assign=True)
    return network.eval()
