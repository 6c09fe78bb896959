"""What `model.json` holds."""

from pathlib import Path
from typing import Any, Literal

import msgspec

from foil_edge.audio.frontend import FrontEnd
from foil_edge.runtime.head import GATE_KINDS, Head
from foil_edge.runtime.taught import Taught
from foil_edge.storage.files import File
from foil_edge.storage.formats import Format, Versioned

DEFAULT_MODEL = Path("foil-model")

GraphFormat = Literal["tflite", "onnx"]


class StoredGraph(msgspec.Struct, frozen=True):
    files: dict[GraphFormat, File]
    macs: int
    weight_bytes: int


class Agreement(msgspec.Struct, frozen=True):
    """The cosine of INT8 to float embeddings, on inputs that calibration did not use."""

    mean_cosine: float
    worst_cosine: float


class StoredNetwork(msgspec.Struct, frozen=True):
    name: str
    expert: str
    window: StoredGraph
    step: StoredGraph | None  # None if it cannot stream: `window` then runs every hop
    agreement: dict[GraphFormat, Agreement]
    # The defaults are CNN14's, which hold for every network of format 1.
    stride_s: float = 0.32
    receptive_field_frames: int = 316

    @property
    def each_hop(self) -> StoredGraph:
        """The graph that listening runs."""
        return self.step or self.window


class StoredKit(msgspec.Struct, frozen=True):
    """What `teach` needs."""

    networks: str  # a fingerprint: taught examples serve any export that has the same
    embedding_sizes: list[int]
    negatives: File
    summaries: File


class Manifest(Versioned, kw_only=True):
    head: Head  # as exported
    front_end: FrontEnd
    window_s: float
    hop_s: float
    networks: list[StoredNetwork]  # in the order of the classifier's input
    classifier: StoredGraph
    run_fingerprint: str  # tells whether a run has changed since this was exported from it
    calibration: str
    same_class_percent: dict[GraphFormat, float]  # INT8 against float, on those same inputs
    kit: StoredKit | None = None
    taught: Taught | None = None
    set_aside: dict[str, Taught] = msgspec.field(default_factory=dict)  # by `kit.networks`

    @property
    def classes(self) -> list[str]:
        return list((self.taught or Taught()).sources(self.head))


def _from_format_1(model: dict[str, Any]) -> dict[str, Any]:
    """Its head had no named parts."""
    head = model["head"]
    members, bias = head.pop("members", 1), head.pop("checkpoint_bias", None)
    head["parts"] = {"classes": members * len(head["classes"]), "gate": 2 * GATE_KINDS}
    if bias is not None:
        head |= {"biases": {"classes": bias}, "output_layer": "classes"}
    return model


MODEL_FORMAT = Format("model", 3, Manifest, "foil-edge export --int8", {1: _from_format_1})
