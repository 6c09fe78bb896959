"""How a clip is cut into windows, and how those become one answer."""

from collections.abc import Iterable, Iterator

import numpy as np

from foil_edge.audio.frontend import Floats, FrontEnd

TENFOLD_DB = 30  # a window whose peak is this much lower has a tenth of the weight


def clip_windows(pieces: Iterable[Floats], front_end: FrontEnd, frames: int) -> Iterator[Floats]:
    """From a clip's log-mels in consecutive pieces, to windows of (frames, bands).

    A short clip is padded to one window. A longer one has a window every quarter of a window, and
    half a window of silence at each end, so that a sound there is also seen in the middle of one.
    """
    edge = front_end.silence(frames // 2)
    held, length = edge, 0

    def complete() -> Iterator[Floats]:
        nonlocal held
        while len(held) >= frames:
            yield held[:frames]
            held = held[frames // 4 :]

    for piece in pieces:
        held, length = np.concatenate([held, piece]), length + len(piece)
        if length > frames:
            yield from complete()
    if length > frames:
        held = np.concatenate([held, edge])
        yield from complete()
    else:
        yield np.concatenate([held[len(edge) :], front_end.silence(frames - length)])


def window_weight(peak_db: Floats) -> Floats:
    return np.power(10, peak_db / TENFOLD_DB, dtype=np.float32)


def clip_embedding(embeddings: Floats, peaks_db: Floats) -> Floats:
    """The windows' mean, weighted by level, at length one: (windows, size) -> (size,).

    `peaks_db` is the highest `level_db` in each window.
    """
    mean = window_weight(peaks_db) @ embeddings
    return (mean / (np.linalg.norm(mean) + 1e-12)).astype(np.float32)
