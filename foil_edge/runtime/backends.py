"""LiteRT and ONNX Runtime behind one small interface."""

import os
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from importlib.util import find_spec
from pathlib import Path
from tempfile import TemporaryFile
from types import ModuleType
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from foil_edge.errors import FoilError
from foil_edge.runtime.manifest import GraphFormat
from foil_edge.runtime.memory import settling

Arrays = Sequence[NDArray[Any]]

MAX_IN_MEMORY_BYTES = 8 << 20


class Session(Protocol):
    """A loaded graph. Its first input and output are data; any others are state, in one order."""

    def blank_inputs(self) -> Arrays: ...

    def run(self, inputs: Arrays) -> Arrays: ...


@contextmanager
def _private_copy(path: Path) -> Iterator[dict[str, Any]]:
    """LiteRT's arguments for a copy of the graph, since it reads the graph for as long as it runs.

    A copy in memory would double a large graph's memory, beside the weights that LiteRT repacks.
    So that goes in a file with no name, which LiteRT maps and the system can page out.
    """
    if path.stat().st_size <= MAX_IN_MEMORY_BYTES or sys.platform != "linux":
        yield {"model_content": path.read_bytes()}
        return
    folder = os.environ.get("TMPDIR") or "/var/tmp"  # /tmp is often held in memory
    with path.open("rb") as graph, ExitStack() as stack:
        try:
            copy = stack.enter_context(TemporaryFile(dir=folder))
            while os.sendfile(copy.fileno(), graph.fileno(), None, 1 << 30):
                pass
        except OSError as error:
            raise FoilError(
                f"{path} runs from a temporary copy, which cannot be written in {folder}: "
                f"{error.strerror}. Set TMPDIR to a folder that has room."
            ) from None
        yield {"model_path": f"/proc/self/fd/{copy.fileno()}"}


@contextmanager
def _loading(path: Path) -> Iterator[None]:
    """A graph may be overwritten between its checksum and its loading."""
    with settling(path):
        try:
            yield
        except Exception as error:  # ONNX Runtime's errors have no narrower base class
            raise FoilError(f"{path} cannot be loaded: {error}") from error


class LiteRtSession:
    def __init__(self, path: Path, threads: int) -> None:
        if find_spec("ai_edge_litert") is None and find_spec("tflite_runtime"):
            from tflite_runtime.interpreter import Interpreter
        else:
            from ai_edge_litert.interpreter import Interpreter

        with _private_copy(path) as source, _loading(path):
            self.interpreter = Interpreter(**source, num_threads=threads)
            self.interpreter.allocate_tensors()
        self._inputs = [each["index"] for each in self.interpreter.get_input_details()]
        self._outputs = [each["index"] for each in self.interpreter.get_output_details()]

    def blank_inputs(self) -> Arrays:
        return [np.zeros(d["shape"], d["dtype"]) for d in self.interpreter.get_input_details()]

    def run(self, inputs: Arrays) -> Arrays:
        interpreter = self.interpreter
        for index, array in zip(self._inputs, inputs, strict=True):
            interpreter.set_tensor(index, array)
        interpreter.invoke()
        return [interpreter.get_tensor(index) for index in self._outputs]


def import_onnxruntime() -> ModuleType:
    """The only way in: onnxruntime sends telemetry unless this is set before its import."""
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    import onnxruntime

    return onnxruntime


def onnx_options(threads: int) -> Any:
    options = import_onnxruntime().SessionOptions()
    options.intra_op_num_threads, options.inter_op_num_threads = threads, 1
    # Threads would otherwise spin through the idle time between hops.
    options.add_session_config_entry("session.force_spinning_stop", "1")
    # x86 processors that lack VNNI saturate in their 8-bit products without this. It is several
    # times slower, and ONNX Runtime applies it to those that have VNNI too.
    simd = np.show_config("dicts")["SIMD Extensions"]
    if not {"AVX512_CLX", "AVX512_ICL"} & {*simd.get("baseline", ()), *simd.get("found", ())}:
        options.add_session_config_entry("session.x64quantprecision", "1")
    return options


class OnnxSession:
    def __init__(self, path: Path, threads: int) -> None:
        runtime, options = import_onnxruntime(), onnx_options(threads)
        with _loading(path):
            self._session = runtime.InferenceSession(str(path), options, ["CPUExecutionProvider"])
        self._inputs = [each.name for each in self._session.get_inputs()]
        self._outputs = [each.name for each in self._session.get_outputs()]

    def blank_inputs(self) -> Arrays:
        types = {"tensor(float)": np.float32, "tensor(uint8)": np.uint8}
        return [np.zeros(each.shape, types[each.type]) for each in self._session.get_inputs()]

    def run(self, inputs: Arrays) -> Arrays:
        return self._session.run(self._outputs, dict(zip(self._inputs, inputs, strict=True)))


FORMAT_OF_BACKEND: dict[str, GraphFormat] = {"litert": "tflite", "onnx": "onnx"}
SESSION_OF_FORMAT: dict[GraphFormat, Callable[[Path, int], Session]] = {
    "tflite": LiteRtSession,
    "onnx": OnnxSession,
}


def run_whole(session: Session, data: NDArray[np.float32]) -> NDArray[np.float32]:
    """Run a graph that has no state: a vector or (frames, bands) in, and a vector out."""
    shaped = data.reshape(1, 1, 1, -1) if data.ndim == 1 else data[None, :, :, None]
    return session.run([shaped])[0].reshape(-1)
