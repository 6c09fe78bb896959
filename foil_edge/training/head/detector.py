"""A linear detector for each class, fitted to stored examples alone."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from foil_edge.audio.frontend import Floats
from foil_edge.runtime.detection import RECENT_S
from foil_edge.training.data.mel_cache import places_in_class
from foil_edge.training.head.examples import NOTHING, Examples
from foil_edge.training.head.linear import Linear, logistic_regression, ridge_regression

Bools = NDArray[np.bool_]

PENALTY, STEPS, REFIT_STEPS = 5e-4, 16, 8
POSITIVE_WEIGHT = 0.3  # of a class's examples together, against 1 for all its negatives
MOST_EXAMPLES = 30_000  # so that a fit takes no longer as domains add up
# Among thousands of negatives, a user's few background clips would count for little. So those that
# come within the margin of a threshold gain weight in each round: so much each, and so much in all.
ALARM_ROUNDS, ALARM_MARGIN, ALARM_WEIGHT, MOST_ALARM_WEIGHT = 4, 0.5, 0.002, 0.2
STALE_S = 0.95  # a sound this long ago has ended
STALE_WEIGHT = 0.25  # more delays events; less misses a short clip's sound in `classify`
BROAD_RESEMBLANCE = 0.15  # in place of a `Calibration`'s, for a class as broad as speech or music
# Real household sound scores higher than replay. Measured on second homes, it raises false events
# at a `Calibration`'s rate at a logit of its level + SLOPE * (a high quantile of the held-out
# negatives' logits).
TAIL_QUANTILE, REAL_SLOPE = 0.98, 0.5
# An overlap detector's threshold, by the number of classes. Among few, it has learned to reject
# few sounds. Among many, a sound alone has many chances to raise a wrong class.
OVERLAP_THRESHOLDS = {2: 1.2, 3: 1.0, 8: 0.7, 16: 1.3, 40: 2.1, 1000: 4.7}
# Its logits are never far under that, so unscaled they would hold an event open after its sound.
OVERLAP_SCALE = np.float32(2)
RECENCY_EXAMPLES, RECENCY_PENALTY, RECENCY_MISSES = 600, 3.0, 0.04


class Calibration(NamedTuple):
    level: float
    false_events_per_hour: float  # for each class, in sound that never lets up
    resemblance: float  # the cosine of mean embeddings, around the mean of all replay
    broad_share: float = 1.0  # a class that resembles more of the replay than this is broad


# Networks from scratch have heard no real household sound. Thresholds as quiet as a pretrained
# network's would cost them half of the sounds that they find. To them, any class is somewhat like
# much of the replay, so it must be more alike to be left out.
PRETRAINED, FROM_SCRATCH = Calibration(2.95, 7.0, 0.3, 0.12), Calibration(2.75, 45.0, 0.5)


class Detectors(NamedTuple):
    presence: Linear  # a logit for each class, which is zero at its threshold
    recency: Linear  # positive while a class's sound goes on, and negative once it has ended
    found: list[float | None]  # percent of validation clips, heard alone; None if a class has none
    false_events_per_hour: list[float]


def _thinned(examples: Examples) -> NDArray[np.intp]:
    """Which mixtures to use: at most as many of any class as keeps them all within the limit."""
    mixtures = np.random.default_rng(0).permutation(np.flatnonzero(~examples.whole))
    places = places_in_class(examples.labels[mixtures, 0].astype(np.int64))
    # Negatives serve every class, so they last longest.
    places = np.where(examples.labels[mixtures, 0] == NOTHING, places // 20, places)
    return np.sort(mixtures[np.argsort(places, kind="stable")[:MOST_EXAMPLES]])


def _ages_s(examples: Examples, classes: int) -> Floats:
    """How long ago each class was audible, or infinity where it is absent: (classes, n)."""
    ages_s = np.full((classes + 1, len(examples)), np.inf, np.float32)
    ages_s[examples.labels.T, np.arange(len(examples))] = examples.ages_s.T
    return ages_s[:classes]


def _positive(ages_s: Floats) -> Floats:
    """How much each example counts for each class that it holds."""
    return np.where(ages_s > STALE_S, np.float32(STALE_WEIGHT), np.float32(1)) * np.isfinite(ages_s)


def _unknown(examples: Examples, classes: int) -> Bools:
    return np.array([examples.may_hold(label) for label in range(classes)])


class _Standardized:
    """Embeddings around their mean, at a mean length of one, and then a one for the bias."""

    def __init__(self, embeddings: NDArray[np.float16]) -> None:
        self.values = np.ones((len(embeddings), embeddings.shape[1] + 1), np.float32)
        centred = self.values[:, :-1]
        centred[:] = embeddings
        self._mean = centred.mean(axis=0)
        centred -= self._mean
        self._spread = np.sqrt(np.einsum("ij,ij->i", centred, centred).mean())
        centred /= self._spread

    def fit(
        self, positive: Floats, negative: Floats, steps: int, start: Floats | None = None
    ) -> Floats:
        """Both are the examples' weights, (classes, n), and the result is over `values`."""
        if start is None:
            start = np.zeros((len(positive), self.values.shape[1]), np.float32)
        weights = negative + POSITIVE_WEIGHT * _shares(positive)
        targets = (positive > 0).astype(np.float32)
        return logistic_regression(self.values, targets, weights, PENALTY, start, steps)

    def layer(self, fitted: Floats, thresholds: Floats) -> Linear:
        """Over the embeddings as they were."""
        weight = fitted[:, :-1] / self._spread
        return Linear(weight, fitted[:, -1] - weight @ self._mean - thresholds)


def _unit(x: Floats) -> Floats:
    return x / (np.linalg.norm(x, axis=1, keepdims=True) + np.float32(1e-12))


def _resembling(x: Floats, replayed: NDArray[np.int16], holds: Bools, limits: Calibration) -> Bools:
    """Which examples hold replay that is much like the class itself: (classes, n)."""
    alone = (replayed[:, 0] != NOTHING) & ~holds.any(axis=0)
    labels = np.unique(replayed[alone, 0])
    if len(labels) < 2:
        return np.zeros_like(holds)
    means = np.stack([x[alone & (replayed[:, 0] == label)].mean(axis=0) for label in labels])
    centre = means.mean(axis=0)
    alike = np.zeros((len(holds), replayed.max() + 2), bool)  # the last column is for NOTHING
    cosines = _unit(_shares(holds) @ x - centre) @ _unit(means - centre).T
    is_broad = (cosines > limits.resemblance).mean(axis=1, keepdims=True) > limits.broad_share
    alike[:, labels] = cosines > np.where(is_broad, BROAD_RESEMBLANCE, limits.resemblance)
    return alike[:, replayed[:, 0]] | alike[:, replayed[:, 1]]


def _shares(chosen: Bools | Floats) -> Floats:
    return chosen / np.maximum(1, chosen.sum(axis=1, keepdims=True)).astype(np.float32)


def _found(clips: NDArray[np.int32], passes: Bools) -> float | None:
    """The percentage of clips with a window that passes."""
    return 100 * len(set(clips[passes])) / len(set(clips)) if len(clips) else None


def _recency(embeddings: NDArray[np.float16], ages_s: Floats) -> Linear:
    """Where embeddings do not tell the time, this says of nearly every window that it is recent."""
    weight = np.zeros((len(ages_s), embeddings.shape[1]), np.float32)
    bias = np.ones(len(ages_s), np.float32)
    for label, ages in enumerate(ages_s):
        recent = np.flatnonzero(ages <= RECENT_S)[: RECENCY_EXAMPLES // 2]
        stale = np.flatnonzero((ages > STALE_S) & np.isfinite(ages))[: RECENCY_EXAMPLES // 2]
        if len(recent) and len(stale):
            targets = np.repeat(np.array([[1], [-1]], np.float32), [len(recent), len(stale)], 0)
            x = embeddings[np.concatenate([recent, stale])].astype(np.float32)
            fit, left_out = ridge_regression(x, targets, RECENCY_PENALTY)
            weight[label] = fit.weight[0]
            bias[label] = fit.bias[0] - np.quantile(left_out[: len(recent)], RECENCY_MISSES)
    return Linear(weight, bias)


def _thresholds(logits: Floats, held_out: Bools, is_replay: Bools, level: float) -> Floats:
    """From each class's held-out negatives. The first two are (classes, n)."""
    thresholds = []
    for own, others in zip(logits, held_out, strict=True):
        # Background clips are often past false events. The fit learns them, and a threshold over
        # them as well would cost many true events.
        replay = others & is_replay
        tail = np.quantile(own[replay if replay.any() else others], TAIL_QUANTILE)
        thresholds.append(level + REAL_SLOPE * float(tail))
    return np.array(thresholds, np.float32)


def fit_detectors(
    examples: Examples,
    classes: int,
    window_s: float,
    calibration: Calibration = PRETRAINED,
    user_examples: int = 0,
) -> Detectors:
    """`examples` are those of every domain, and the replay negatives. Background among the first
    `user_examples` of them gains weight where it raises a class.

    A trial fit without the validation examples gives the thresholds and the expected figures.
    The final fit goes on from there with all the examples.
    """
    examples = examples.subset(kept := _thinned(examples))
    ages_s, validation = _ages_s(examples, classes), examples.validation
    x, holds = _Standardized(examples.embeddings), np.isfinite(ages_s)
    positive, unknown = _positive(ages_s), _unknown(examples, classes)
    negative = (
        ~holds & ~unknown & ~_resembling(x.values[:, :-1], examples.replayed, holds, calibration)
    )
    has_class, has_replay = holds.any(axis=0), examples.replayed[:, 0] != NOTHING
    background = negative & ~has_class & (kept < user_examples)

    trial = x.fit(positive * ~validation, _shares(negative & ~validation), STEPS)
    thresholds = _thresholds(
        trial @ x.values.T, negative & validation, has_replay & ~has_class, calibration.level
    )

    def without_alarms(fitted: Floats, among: Bools) -> Floats:
        if not background.any():
            return fitted
        fitted, weights = fitted.copy(), _shares(negative & among)
        for _ in range(ALARM_ROUNDS):
            near = fitted @ x.values.T >= thresholds[:, None] - ALARM_MARGIN
            alarms = background & among & near
            if not (at := alarms.any(axis=1)).any():
                break
            weights += np.minimum(ALARM_WEIGHT, MOST_ALARM_WEIGHT * _shares(alarms))
            fitted[at] = x.fit(positive[at] * among, weights[at], REFIT_STEPS, fitted[at])
        return fitted

    alone, windows_an_hour = (examples.labels[:, 1] == NOTHING) & ~has_replay, 3600 / window_s
    found, false = [], []
    for label, logits in enumerate(without_alarms(trial, ~validation) @ x.values.T):
        passes = logits >= thresholds[label]
        others, own = negative[label] & validation, holds[label] & validation & alone
        found.append(_found(examples.clips[own, 0], passes[own]))
        # Other classes and background clips may pass more often than the threshold allows for.
        measured = windows_an_hour * float(passes[others].mean())
        false.append(max(calibration.false_events_per_hour, measured))

    final = x.fit(positive, _shares(negative), REFIT_STEPS, trial)
    presence = x.layer(without_alarms(final, np.ones_like(validation)), thresholds)
    return Detectors(presence, _recency(examples.embeddings, ages_s), found, false)


def fit_overlap(examples: Examples, classes: int) -> Linear:
    """Whether each class is there beside another, given that some class is: zero at a threshold."""
    examples = examples.subset(_thinned(examples))
    is_hard_negative = (examples.absent != NOTHING).any(axis=1)
    examples = examples.subset((examples.labels[:, 0] != NOTHING) | is_hard_negative)
    x, ages_s = _Standardized(examples.embeddings), _ages_s(examples, classes)
    positive = _positive(ages_s) * (examples.labels[:, 1] != NOTHING)
    negative = np.isinf(ages_s) & ~_unknown(examples, classes)
    counts, levels = np.array(list(OVERLAP_THRESHOLDS.items())).T
    thresholds = np.full(classes, np.interp(np.log(classes), np.log(counts), levels), np.float32)
    return x.layer(
        OVERLAP_SCALE * x.fit(positive, _shares(negative), STEPS), OVERLAP_SCALE * thresholds
    )
