"""The one rule for clips of any length, for runs and models alike."""

from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Protocol

import numpy as np

from foil_edge.audio.decode import read_blocks
from foil_edge.audio.frontend import Floats, FrontEnd, level_db
from foil_edge.runtime.head import Head, Prediction

VOTING_RANGE_DB = 15  # a window whose peak is further under the clip's has no vote


class Scorer(Protocol):
    head: Head
    front_end: FrontEnd
    window_s: float

    def score(self, window: Floats) -> Prediction: ...


def windows(blocks: Iterable[Floats], samples: int) -> Iterator[Floats]:
    """Half-overlapping windows, the last aligned to the end. A short clip is padded to one."""
    held, start, covered = np.empty(0, np.float32), 0, 0  # both count from the start of `held`
    for block in blocks:
        spent = max(0, len(held) - samples)
        held = np.concatenate((held[spent:], block))
        start, covered = start - spent, covered - spent
        while start + samples <= len(held):
            yield held[start : start + samples]
            start, covered = start + samples // 2, start + samples
    if len(held) < samples:
        yield np.pad(held, (0, samples - len(held)))
    elif covered < len(held):
        yield held[-samples:]


def voters(
    blocks: Iterable[Floats], front_end: FrontEnd, window_s: float
) -> Iterator[tuple[float, Floats]]:
    """The windows that may have a vote, as (peak level, log-mels)."""
    loudest = -np.inf
    for samples in windows(blocks, front_end.samples_in(window_s)):
        window = front_end.log_mel(samples)
        peak = float(level_db(window).max())
        loudest = max(loudest, peak)
        if peak >= loudest - VOTING_RANGE_DB:
            yield peak, window


def combine(votes: Iterable[tuple[float, Prediction]]) -> Floats:
    """The mean of the windows' probabilities, weighted by peak power and by the gate."""
    peaks, predictions = zip(*votes, strict=True)
    under_db = max(peaks) - np.array(peaks)
    presence = np.array([prediction.presence for prediction in predictions], np.float64)
    weights = (under_db <= VOTING_RANGE_DB) * 10 ** (-under_db / 10) * (presence + 1e-3)
    probabilities = [prediction.probabilities for prediction in predictions]
    return np.average(probabilities, axis=0, weights=weights).astype(np.float32)


def classify_file(scorer: Scorer, path: Path) -> dict[str, float]:
    votes = voters(read_blocks(path), scorer.front_end, scorer.window_s)
    return scorer.head.named(combine((peak, scorer.score(window)) for peak, window in votes))
