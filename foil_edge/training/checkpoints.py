"""Reading checkpoints of PANNs, the DCASE 2026 Task 7 baseline and EfficientAT."""

import pickle
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from foil_edge.errors import FoilError
from foil_edge.training.models.backbone import Backbone, Dimensions
from foil_edge.training.models.cnn14 import Cnn14, Conv
from foil_edge.training.models.mobilenet import HIDDEN_AT_FULL_WIDTH, MobileNet

DCASE_DOMAINS = ("D1", "D2", "D3")

_FRONT_END = ("spectrogram_extractor.", "logmel_extractor.")
_MEL_FILTERS = "logmel_extractor.melW"

_Layout = tuple[Backbone, dict[str, str]]  # a network with no weights, and its modules' names there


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


def _efficientat(weights: dict[str, Tensor], length_of: Callable[[str], int]) -> _Layout:
    width = round(length_of("classifier.2.weight") / HIDDEN_AT_FULL_WIDTH, 2)
    outputs = length_of("classifier.5.weight")
    network = MobileNet(
        Dimensions("mobilenet", width, outputs, multi_label=True, front_end="efficientat")
    )
    names = {"dense": "classifier.2", "output": "classifier.5"}
    parts = {
        "conv": "0",
        "norm": "1",
        "squeeze": "conc_se_layers.0.fc1",
        "excite": "conc_se_layers.0.fc2",
    }
    for name, _ in network.layers.named_modules():
        path, _, leaf = name.replace(".layers.", ".block.").rpartition(".")
        if leaf in parts:
            names[f"layers.{name}"] = f"features.{path}.{parts[leaf]}"
    for name, tensor in weights.items():
        if tensor.ndim == 4:  # their bands come before their time
            weights[name] = tensor.transpose(2, 3).contiguous()
    # Their output layer reads the hidden layer, which is the end of our embedding.
    last, unread = (
        weights["classifier.5.weight"],
        network.embedding_size - network.dense.out_features,
    )
    weights["classifier.5.weight"] = F.pad(last, (unread, 0))
    return network, names


def _cnn14(length_of: Callable[[str], int], norms: int | None) -> _Layout:
    """`norms` is the DCASE baseline's set of batch norms, or None for PANNs."""
    is_panns, width = norms is None, length_of("conv_block1.conv1.weight")
    if is_panns:
        names = {"input_norm": "bn0", "dense": "fc1", "output": "fc_audioset"}
    else:
        names = {"input_norm": f"bn0.{norms}", "output": "fc"}
    outputs = length_of(f"{names['output']}.weight")
    network = Cnn14(Dimensions("cnn14", width, outputs, not is_panns, is_panns, is_panns))
    convs = [index for index, layer in enumerate(network.layers) if isinstance(layer, Conv)]
    for number, index in enumerate(convs):
        block, second = f"conv_block{number // 2 + 1}", number % 2
        names[f"layers.{index}.conv"] = f"{block}.conv{second + 1}"
        norm = f"bn{second + 1}" if is_panns else f"bn{'FS'[second]}.{norms}"
        names[f"layers.{index}.norm"] = f"{block}.{norm}"
    return network, names


def _refuse_lookalike(path: Path) -> None:
    """These have the very same tensors as networks that we take. Only the name tells."""
    if re.search(r"decision.?level", str(path.absolute()), re.IGNORECASE):
        kind = "PANNs' Cnn14_DecisionLevel networks, which pool otherwise"
    elif re.match(r"mn\d+_as_(mels|hop)_\d", path.name, re.IGNORECASE):
        kind = "EfficientAT's networks for another front end"
    else:
        return
    raise FoilError(
        f"{path} is named as one of {kind}, and would give wrong scores. If it is not, rename it."
    )


def read_checkpoint(path: Path, domain: str | None) -> Backbone:
    """The network, with the batch norms of `domain` if it is the DCASE baseline."""
    _refuse_lookalike(path)
    weights = _load_weights(path)

    def mismatch(what: str) -> FoilError:
        return FoilError(
            f"{path} is not a PANNs Cnn14, the DCASE baseline or an EfficientAT MobileNet: {what}."
        )

    def length_of(name: str) -> int:
        if name not in weights or not weights[name].ndim or not len(weights[name]):
            raise mismatch(f"it lacks {name}")
        return len(weights[name])

    norms = None
    if any(name.startswith("bn0.0.") for name in weights):
        if (domain or "D1").upper() not in DCASE_DOMAINS:
            raise FoilError(f"The baseline has batch norms for D1, D2 and D3, not for {domain}.")
        norms = DCASE_DOMAINS.index((domain or "D1").upper())
    with torch.device("meta"):
        is_efficientat = any(name.startswith("features.") for name in weights)
        network, names = (
            _efficientat(weights, length_of) if is_efficientat else _cnn14(length_of, norms)
        )

    state = {}
    for ours, wanted in network.state_dict().items():
        module, _, leaf = ours.rpartition(".")
        theirs = f"{names[module]}.{leaf}"
        if leaf == "num_batches_tracked":
            state[ours] = torch.tensor(0)
            continue
        length_of(theirs)
        found = weights.pop(theirs)
        if found.shape != wanted.shape:
            raise mismatch(f"{theirs} is {tuple(found.shape)}, not {tuple(wanted.shape)}")
        if not found.isfinite().all():
            raise FoilError(f"{path} is unusable: {theirs} holds NaN or infinity.")
        state[ours] = found.float().clone()
    for name in weights:
        other_norms = norms is not None and re.match(r"(bn0|conv_block\d\.bn[FS])\.\d+\.", name)
        if not other_norms and not name.startswith(_FRONT_END):
            raise mismatch(f"it has an extra tensor, {name}")
    if _MEL_FILTERS in weights:
        theirs_mel, our_mel = weights[_MEL_FILTERS].float().numpy().T, network.front_end.mel_filters
        if theirs_mel.shape != our_mel.shape or not np.allclose(theirs_mel, our_mel, atol=1e-4):
            raise mismatch(f"{_MEL_FILTERS} is not the 32 kHz, 50 to 14,000 Hz front end")
    if norms is not None and not state["input_norm.running_mean"].any():
        raise FoilError(
            f"{path} is unusable: its batch norms for {DCASE_DOMAINS[norms]} were never trained."
        )
    network.load_state_dict(state, assign=True)
    return network.eval()
