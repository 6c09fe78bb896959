"""The one rule for clips of any length, for runs and models alike."""

from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple, Protocol

import numpy as np

from foil_edge.audio.decode import read_blocks
from foil_edge.audio.frontend import Floats, FrontEnd, level_db
from foil_edge.data.dataset import BACKGROUND
from foil_edge.runtime.head import Head, concatenate
from foil_edge.runtime.pooling import clip_windows, window_weight

VOTING_RANGE_DB = 15  # a window whose peak is further under the clip's has no vote
LEAST_PRESENCE = 0.27  # under an event's threshold, as a clip probably does hold something


class Scorer(Protocol):
    head: Head
    front_end: FrontEnd
    window_s: float

    def embed(self, window: Floats) -> list[Floats]: ...

    def logits(self, embeddings: Sequence[Floats]) -> Floats: ...


class Classification(NamedTuple):
    label: str  # the likeliest class, or `background` if the clip holds none
    likeliest: str
    scores: dict[str, float]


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
    blocks: Iterable[Floats], front_end: FrontEnd, window_s: float, pooled: bool = False
) -> Iterator[tuple[float, Floats]]:
    """The windows that may have a vote, as (peak level, log-mels). If `pooled`, all have one."""
    if pooled:
        frames = front_end.window_frames(window_s)
        for window in clip_windows(front_end.log_mel_pieces(blocks), front_end, frames):
            yield float(level_db(window).max()), window
        return
    loudest = -np.inf
    for samples in windows(blocks, front_end.samples_in(window_s)):
        window = front_end.log_mel(samples)
        peak = float(level_db(window).max())
        loudest = max(loudest, peak)
        if peak >= loudest - VOTING_RANGE_DB:
            yield peak, window


def vote(peaks_db: Sequence[float], probabilities: Floats, presence: Floats) -> Floats:
    """The mean of the windows' probabilities, weighted by peak power and by presence."""
    under_db = max(peaks_db) - np.array(peaks_db)
    weights = (under_db <= VOTING_RANGE_DB) * 10 ** (-under_db / 10) * (presence + 1e-3)
    return np.average(probabilities, axis=0, weights=weights).astype(np.float32)


def combine(scorer: Scorer, votes: Iterable[tuple[float, Sequence[Floats]]]) -> Classification:
    """`votes` are the windows' peak levels and embeddings. Louder windows count for more."""
    head, peaks, predictions = scorer.head, [], []
    pooled: Floats | float = 0.0
    for peak, embeddings in votes:
        peaks.append(peak)
        predictions.append(head.predict(scorer.logits(embeddings)))
        if head.pools_embeddings:
            pooled = pooled + window_weight(np.array(peak, np.float32)) * concatenate(embeddings)
    chances, presence = map(np.array, zip(*predictions, strict=True))
    if head.pools_embeddings:
        probabilities = head.probabilities(scorer.logits([np.asarray(pooled)]))
    else:
        probabilities = vote(peaks, chances, presence)
    best = head.classes[int(probabilities.argmax())]
    is_empty = not head.multi_label and presence.max() < LEAST_PRESENCE
    return Classification(BACKGROUND if is_empty else best, best, head.named(probabilities))


def classify_audio(scorer: Scorer, blocks: Iterable[Floats]) -> Classification:
    votes = voters(blocks, scorer.front_end, scorer.window_s, scorer.head.pools_embeddings)
    return combine(scorer, ((peak, scorer.embed(window)) for peak, window in votes))


def classify_file(scorer: Scorer, path: Path) -> Classification:
    return classify_audio(scorer, read_blocks(path))
