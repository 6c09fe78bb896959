"""What a model's networks make of a recording, for a user's own search or classifier."""

import os
from pathlib import Path

import numpy as np

from foil_edge.audio.decode import read_blocks
from foil_edge.audio.frontend import Floats
from foil_edge.runtime.clips import windows
from foil_edge.runtime.head import concatenate
from foil_edge.runtime.model import Model


def embeddings(path: str | os.PathLike[str], model: Model) -> Floats:
    """Of half-overlapping windows, the last aligned to the end: (windows, size)."""
    front_end = model.front_end
    pieces = windows(read_blocks(Path(path)), front_end.samples_in(model.window_s))
    return np.stack([concatenate(model.embed(front_end.log_mel(piece))) for piece in pieces])
