"""What `model.json` holds."""

from typing import Literal

import msgspec

from foil_edge.audio import frontend
from foil_edge.runtime.head import Head
from foil_edge.storage.files import File
from foil_edge.storage.formats import Format, Versioned

GraphFormat = Literal["tflite", "onnx"]


class FrontEndSpec(msgspec.Struct, frozen=True):
    """For those who run the graphs in a program of their own."""

    sample_rate: int = frontend.RATE
    fft_samples: int = frontend.FFT_SAMPLES
    frame_samples: int = frontend.FRAME_SAMPLES
    bands: int = frontend.BANDS
    low_hz: int = frontend.LOW_HZ
    high_hz: int = frontend.HIGH_HZ
    floor_db: float = frontend.SILENCE_DB
    method: str = "periodic Hann, centred, reflect padding, power, Slaney mel and norm, 10 log10"


class GraphEntry(msgspec.Struct, frozen=True):
    files: dict[GraphFormat, File]
    macs: int
    weight_bytes: int


class Agreement(msgspec.Struct, frozen=True):
    """The cosine of INT8 to float embeddings, on inputs that calibration did not use."""

    mean_cosine: float
    worst_cosine: float


class NetworkEntry(msgspec.Struct, frozen=True):
    name: str
    expert: str
    window: GraphEntry
    step: GraphEntry | None  # None if it cannot stream: `window` then runs every hop
    agreement: dict[GraphFormat, Agreement]

    @property
    def each_hop(self) -> GraphEntry:
        """The graph that listening runs."""
        return self.step or self.window


class Manifest(Versioned, kw_only=True):
    head: Head
    front_end: FrontEndSpec
    window_s: float
    hop_s: float
    networks: list[NetworkEntry]  # in the order of the classifier's input
    classifier: GraphEntry
    run_fingerprint: str  # tells whether a run has changed since this was exported from it
    calibration: str
    same_class_percent: dict[GraphFormat, float]  # INT8 against float, on those same inputs


MODEL_FORMAT = Format("model", 1, Manifest, "foil-edge export --int8")
