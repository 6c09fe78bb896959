"""The peer that most other tools build on."""

from pathlib import Path
from tempfile import TemporaryDirectory

import flatbuffers
import numpy as np
import soxr
from ai_edge_litert import schema_py_generated as schema
from make_benchmarks import PUBLIC_DATA
from numpy.lib.stride_tricks import sliding_window_view

from foil_edge.audio.frontend import RATE, Floats, FrontEnd
from foil_edge.runtime.backends import LiteRtSession

GRAPH = PUBLIC_DATA / "pretrained" / "yamnet_spectra_in.tflite"


def _giving_embeddings(threads: int) -> LiteRtSession:
    """The same graph, with its pooled features as the output."""
    model = schema.ModelT.InitFromPackedBuf(GRAPH.read_bytes(), 0)
    graph, builder = model.subgraphs[0], flatbuffers.Builder()
    graph.outputs = [at for at, t in enumerate(graph.tensors) if t.name.endswith(b"reduce_mean")]
    last = next(at for at, op in enumerate(graph.operators) if op.outputs[0] in graph.outputs)
    graph.operators = graph.operators[: last + 1]
    builder.Finish(model.Pack(builder), file_identifier=b"TFL3")
    with TemporaryDirectory() as folder:
        (Path(folder) / GRAPH.name).write_bytes(builder.Output())
        return LiteRtSession(Path(folder) / GRAPH.name, threads)


class Yamnet:
    """Google's INT8 YAMNet, from yamnet_spectra_in.tflite, behind its own front end."""

    RATE = 16_000
    PATCH_FRAMES, HOP_FRAMES = 96, 48  # as its makers run it: a patch of 0.96 s every 0.48 s
    PATCH_S, HOP_S = PATCH_FRAMES / 100, HOP_FRAMES / 100
    FRAME_SAMPLES, HANN_SAMPLES, FFT_SAMPLES = 160, 400, 512

    def __init__(self, threads: int = 1, keeps_embeddings: bool = False) -> None:
        self._session = (
            _giving_embeddings(threads) if keeps_embeddings else LiteRtSession(GRAPH, threads)
        )
        self._patch_shape = self._session.blank_inputs()[0].shape
        self._hann = np.hanning(self.HANN_SAMPLES + 1)[:-1].astype(np.float32)
        # HTK's mel scale is Kaldi's.
        mels = FrontEnd(self.RATE, self.FFT_SAMPLES, low_hz=125, high_hz=7500, mel_scale="kaldi")
        self._filters = mels.mel_filters.T.copy()
        self._samples: Floats = np.empty(0, np.float32)
        self._frames: Floats = np.empty((0, mels.bands), np.float32)

    def push(self, samples: Floats) -> list[Floats]:
        """The 521 scores of each patch that these 16 kHz samples complete. No frame is redone."""
        self._samples = np.concatenate((self._samples, samples))
        if len(self._samples) >= self.HANN_SAMPLES:
            pieces = sliding_window_view(self._samples, self.HANN_SAMPLES)[:: self.FRAME_SAMPLES]
            magnitudes = np.abs(np.fft.rfft(pieces * self._hann, self.FFT_SAMPLES))
            self._frames = np.concatenate((self._frames, np.log(magnitudes @ self._filters + 1e-3)))
            self._samples = self._samples[len(pieces) * self.FRAME_SAMPLES :]
        scores = []
        while len(self._frames) >= self.PATCH_FRAMES:
            patch = self._frames[: self.PATCH_FRAMES].reshape(self._patch_shape)
            scores.append(self._session.run([patch])[0].reshape(-1))
            self._frames = self._frames[self.HOP_FRAMES :]
        return scores

    def embeddings(self, samples: Floats) -> Floats:
        """Of one 32 kHz clip, which is padded to a patch: (patches, 1024)."""
        self._samples, self._frames = self._samples[:0], self._frames[:0]
        samples = soxr.resample(samples, RATE, self.RATE)
        return np.array(self.push(np.pad(samples, (0, max(0, self.RATE - len(samples))))), "f4")
