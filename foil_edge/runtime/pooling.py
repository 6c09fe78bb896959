"""How the windows of a clip become one answer."""

import numpy as np

from foil_edge.audio.frontend import Floats
from foil_edge.runtime.detection import RELEASE_LOGITS


def clip_embedding(embeddings: Floats, peaks_db: Floats) -> Floats:
    """The windows' mean by peak amplitude, at length one: (windows, size) -> (size,).

    `peaks_db` is the highest `level_db` in each window.
    """
    mean = 10 ** ((peaks_db - peaks_db.max()) / 20) @ embeddings
    return (mean / (np.linalg.norm(mean) + 1e-12)).astype(np.float32)


def is_background(logits: Floats) -> bool:
    """Whether no detector comes near its threshold in any window. `logits` is (windows, classes).

    The margin is for the difference from listening: a clip probably does hold something.
    """
    return bool(logits.max() < -RELEASE_LOGITS)
