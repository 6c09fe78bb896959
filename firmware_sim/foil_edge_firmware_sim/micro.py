"""A model's graphs in the TFLite Micro interpreter, built for this machine."""

import os
import re
from itertools import islice
from pathlib import Path
from tempfile import TemporaryFile

import msgspec
import numpy as np
from tflite_micro import runtime

from foil_edge.audio.decode import read_blocks
from foil_edge.audio.frontend import Floats
from foil_edge.errors import FoilError
from foil_edge.runtime.backends import Arrays
from foil_edge.runtime.clips import windows
from foil_edge.runtime.listener import Listener
from foil_edge.runtime.messages import Scores
from foil_edge.runtime.model import Model
from foil_edge_firmware_sim.sounds import busy_audio, capture_blocks

MOST_FLASH_BYTES = 16_000_000
COMPARED_BLOCKS = 50
# The interpreter can crash in an arena that is too small. Pages that it leaves alone cost nothing.
_ARENA_BYTES = 1 << 28
_OPERATORS = {number: name for name, number in vars(runtime.schema_fb.BuiltinOperator).items()}


class Footprint(msgspec.Struct):
    name: str
    operators: list[str]
    flash_bytes: int
    arena_bytes: int
    state_bytes: int  # kept by the caller from step to step


class MicroOutcome(msgspec.Struct, kw_only=True):
    """Sizes are of the graphs that streaming needs, each with an arena of its own."""

    graphs: list[Footprint]
    operators: list[str]
    flash_bytes: int
    arena_bytes: int
    state_bytes: int
    stream_difference: float  # the largest in any probability, from LiteRT's
    window_difference: float
    includes_front_end: bool = False


class MicroSession:
    def __init__(self, path: Path) -> None:
        self._data = path.read_bytes()
        self._graph = runtime.convert_bytearray_to_object(self._data)
        self._interpreter = runtime.Interpreter.from_bytes(self._data, arena_size=_ARENA_BYTES)

    def blank_inputs(self) -> Arrays:
        count = len(self._graph.subgraphs[0].inputs)
        details = map(self._interpreter.get_input_details, range(count))
        return [np.zeros(each["shape"], each["dtype"]) for each in details]

    def run(self, inputs: Arrays) -> Arrays:
        for index, array in enumerate(inputs):
            self._interpreter.set_input(array, index)
        self._interpreter.invoke()
        count = len(self._graph.subgraphs[0].outputs)
        return [self._interpreter.get_output(index).copy() for index in range(count)]

    def _arena_bytes(self) -> int:
        """The interpreter tells this only to standard error, from C++."""
        with TemporaryFile() as log, os.fdopen(os.dup(2), "wb") as stderr:
            os.dup2(log.fileno(), 2)
            try:
                self._interpreter.print_allocations()
            finally:
                os.dup2(stderr.fileno(), 2)
            log.seek(0)
            (total,) = re.findall(rb"Arena allocation total (\d+) bytes", log.read())
        return int(total)

    def footprint(self, name: str) -> Footprint:
        return Footprint(
            name,
            sorted(_OPERATORS[code.builtinCode] for code in self._graph.operatorCodes),
            len(self._data),
            self._arena_bytes(),
            sum(state.nbytes for state in self.blank_inputs()[1:]),
        )


def _streamed(model: Model, audio: Floats) -> Floats:
    listener = Listener(model, scores=True)
    messages = listener.push(audio) + listener.finish()
    return np.array([list(m.scores.values()) for m in messages if isinstance(m, Scores)])


def _whole(model: Model, audio: Floats) -> Floats:
    pieces = windows([audio], model.front_end.samples_in(model.window_s))
    return np.array([model.score(model.front_end.log_mel(piece)).probabilities for piece in pieces])


def check_micro(folder: Path, recording: Path | None = None) -> MicroOutcome:
    """Run every graph on the start of the recording, or of generated sounds, beside LiteRT."""
    litert = Model(folder, "litert")
    graphs = {each.name: each.each_hop for each in litert.manifest.networks}
    graphs["classifier"] = litert.manifest.classifier
    flash_bytes = sum(graph.files["tflite"].size_bytes for graph in graphs.values())
    if flash_bytes > MOST_FLASH_BYTES:
        raise FoilError(
            f"{folder} needs {flash_bytes / 1e6:.0f} MB of flash, and this check stops at "
            f"{MOST_FLASH_BYTES / 1e6:.0f}. `foil-edge distill --width 4` makes a small model."
        )
    blocks = capture_blocks(read_blocks(recording) if recording else busy_audio())
    audio = np.concatenate(list(islice(blocks, COMPARED_BLOCKS)))
    audio = np.pad(audio, (0, max(0, litert.front_end.samples_in(litert.hop_s) - len(audio))))
    micro = Model(folder, "litert", open_graph=lambda graph: MicroSession(litert.path_of(graph)))
    stream_difference, window_difference = (
        float(np.abs(scores(micro, audio) - scores(litert, audio)).max())
        for scores in (_streamed, _whole)
    )
    footprints = [MicroSession(micro.path_of(g)).footprint(name) for name, g in graphs.items()]
    return MicroOutcome(
        graphs=footprints,
        operators=sorted({name for each in footprints for name in each.operators}),
        flash_bytes=flash_bytes,
        arena_bytes=sum(each.arena_bytes for each in footprints),
        state_bytes=sum(each.state_bytes for each in footprints),
        stream_difference=stream_difference,
        window_difference=window_difference,
    )
