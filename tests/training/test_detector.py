"""Detectors and the clip classifier, on tones and a stand-in for a network."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cache

import numpy as np
import pytest

from foil_edge.audio.frontend import EFFICIENTAT, PANNS, RATE, Floats, FrontEnd, level_db
from foil_edge.runtime.head import with_overlap
from foil_edge.runtime.pooling import clip_embedding
from foil_edge.training.data.mel_cache import BACKGROUND_LABEL, MelCache
from foil_edge.training.data.noise import frame_power, noise
from foil_edge.training.head import detector, examples
from foil_edge.training.head.clip_classifier import fit_clip_classifier
from foil_edge.training.head.detector import Detectors, fit_detectors, fit_overlap
from foil_edge.training.head.examples import Examples
from foil_edge.training.head.linear import logistic_regression, ridge_regression
from foil_edge.training.head.windows import unmixed

FRAMES, WINDOW_S = 192, 1.92
CLASS_HZ = (700, 1800, 4000)
REPLAY_HZ = np.geomspace(150, 12_000, 40)


def embed(log_mels: Floats) -> Floats:
    """The bands that stand out, over the whole window and over its newest third."""
    means = [part.mean(axis=1) for part in (10 ** (log_mels / 20), 10 ** (log_mels[:, -64:] / 20))]
    x = np.concatenate([np.maximum(0, m - np.median(m, 1, keepdims=True)) for m in means], axis=1)
    x[:, PANNS.bands :] /= 4
    return x / (np.linalg.norm(x, axis=1, keepdims=True) + np.float32(1e-9))


def tone(hz: float, seconds: float = 0.6, then_s: float = 0.0) -> Floats:
    wave = 0.1 * np.sin(2 * np.pi * hz * np.arange(seconds * RATE) / RATE)
    return PANNS.log_mel(np.pad(wave, (0, round(then_s * RATE))).astype(np.float32))


def heard(hz: float, ago_s: float = 0.0) -> Floats:
    """The embedding of a window in which a tone ended so long ago."""
    return embed(np.concatenate([PANNS.silence(FRAMES), tone(hz, then_s=ago_s)])[None, -FRAMES:])[0]


@cache
def replay() -> MelCache:
    tones = [tone(hz) for hz in REPLAY_HZ]
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(examples, "SYNTHESIZED", 2)
        return examples.replay_cache(PANNS, tones, np.random.default_rng(0))


@cache
def negatives() -> Examples:
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(examples, "NEGATIVES", 600)
        return examples.replay_negatives(replay(), FRAMES, embed, np.random.default_rng(0))


@cache
def domain(labels: Sequence[int], validated: bool = True, background_hz: float = 0) -> Examples:
    """Five short clips of each class."""
    clips = MelCache(PANNS)
    for label in labels:
        for detuning in 0.98, 0.99, 1, 1.01, 1.02:
            clips.add([tone(CLASS_HZ[label] * detuning)], label)
    validation = range(2, len(clips), 5) if validated else ()
    for _ in range(8 * bool(background_hz)):
        clips.add([tone(background_hz, 2)], BACKGROUND_LABEL)
    rng = np.random.default_rng(0)
    return examples.domain_examples(clips, validation, replay(), FRAMES, embed, rng)


def fit(classes: int, *domains: Examples, calibration=detector.PRETRAINED) -> Detectors:
    return fit_detectors(
        Examples.concatenate([negatives(), *domains]), classes, WINDOW_S, calibration
    )


def detected(detectors: Detectors, embedding: Floats) -> list[int]:
    return np.flatnonzero(detectors.presence(embedding) >= 0).tolist()


def test_each_class_is_detected_though_replay_holds_its_like_and_nothing_else_is() -> None:
    detectors = fit(3, domain((0, 1, 2)))
    assert [detected(detectors, heard(hz)) for hz in CLASS_HZ] == [[0], [1], [2]]
    assert detectors.found == [100, 100, 100]
    silence = embed(PANNS.silence(FRAMES)[None])
    assert detectors.presence(np.vstack([heard(300), heard(9000), silence])).max() < -1


def test_overlap_detectors_hear_a_fainter_sound_under_another_class_and_add_none() -> None:
    presence, overlap = fit(3, domain((0, 1, 2))).presence, fit_overlap(domain((0, 1, 2)), 3)
    loud, faint = (PANNS.to_power(tone(hz, WINDOW_S))[:FRAMES] for hz in CLASS_HZ[:2])
    gains = np.geomspace(1, 1e-4, 40, dtype=np.float32)[:, None, None]
    x = embed(PANNS.to_decibels(loud + gains * faint))
    alone, both = presence(x) >= 0, with_overlap(presence(x), overlap(x)) >= 0
    assert alone[:, 1].sum() < both[:, 1].sum()
    assert both[:, 0].all() and not both[:, 2].any() and not both[-1, 1]


def test_a_hard_negative_lowers_the_overlap_detector_of_its_class_alone() -> None:
    hum = heard(1.1 * CLASS_HZ[1]) + heard(CLASS_HZ[0])
    hard = unmixed(np.tile(hum / np.linalg.norm(hum), (50, 1)), examples.NOTHING)
    hard = replace(hard, absent=np.ones((50, 1), np.int16))
    before, after = (
        fit_overlap(Examples.concatenate([domain((0, 1, 2)), *more]), 3)(hard.embeddings[0])
        for more in ([], [hard])
    )
    assert after[1] < before[1] - 1 and after[0] == pytest.approx(before[0], abs=0.3)


def test_leaving_out_like_replay_raises_the_logit() -> None:
    spared, unspared = (
        fit(3, domain((0, 1, 2)), calibration=each).presence(heard(CLASS_HZ[0]))[0]
        for each in (detector.PRETRAINED, detector.PRETRAINED._replace(resemblance=np.inf))
    )
    assert spared > unspared


def test_recency_tells_a_sound_that_goes_on_from_one_that_has_ended() -> None:
    recency = fit(3, domain((0, 1, 2))).recency
    for label, hz in enumerate(CLASS_HZ):
        assert recency(heard(hz))[label] > 0 > recency(heard(hz, ago_s=1.2))[label]


def test_one_class_without_validation_clips() -> None:
    detectors = fit(1, domain((0,), validated=False))
    assert [detected(detectors, heard(hz)) for hz in CLASS_HZ] == [[0], [], []]
    assert detectors.found == [None]


def test_background_clips_lower_the_logit_of_their_sound() -> None:
    near_hz = 1.1 * CLASS_HZ[0]
    before, after = fit(1, domain((0,))), fit(1, domain((0,), background_hz=near_hz))
    assert after.presence(heard(near_hz)) < min(before.presence(heard(near_hz)), 0)


def test_a_few_background_clips_count_among_many_negatives() -> None:
    plain = domain((0,))
    few = unmixed(np.tile(heard(1.04 * CLASS_HZ[0]), (6, 1)), examples.NOTHING)
    every = Examples.concatenate([plain, few, *[negatives()] * 4])
    drowned, weighted = (
        fit_detectors(every, 1, WINDOW_S, detector.FROM_SCRATCH, users)
        for users in (0, len(plain) + len(few))
    )
    assert weighted.presence(few.embeddings).max() < 0 < drowned.presence(few.embeddings).max()
    assert detected(weighted, heard(CLASS_HZ[0])) == [0]


def test_networks_from_scratch_get_lower_thresholds_and_say_what_that_costs() -> None:
    strict, keen = (
        fit(3, domain((0, 1, 2))),
        fit(3, domain((0, 1, 2)), calibration=detector.FROM_SCRATCH),
    )
    assert (strict.presence.bias < keen.presence.bias).all()
    assert min(strict.false_events_per_hour) < min(keen.false_events_per_hour)


def test_a_later_domain_adds_a_class_from_stored_examples_alone() -> None:
    first, later = Examples(**domain((0, 1)).arrays()), domain((2,))
    detectors = fit(3, first, later)
    assert [detected(detectors, heard(hz)) for hz in CLASS_HZ] == [[0], [1], [2]]
    in_turn = fit_clip_classifier(Examples.concatenate([first, later]), 3)
    at_once = fit_clip_classifier(domain((0, 1, 2)), 3)
    for label, hz in enumerate(CLASS_HZ):
        windows = tone(hz, 1, then_s=1)[None, :FRAMES]
        clip = clip_embedding(embed(windows), level_db(windows).max(axis=1))
        assert in_turn(clip).argmax() == label
        assert in_turn(clip) == pytest.approx(at_once(clip), abs=0.01)


def test_thinning_keeps_a_small_class(monkeypatch: pytest.MonkeyPatch) -> None:
    monkeypatch.setattr(detector, "MOST_EXAMPLES", 1800)
    detectors = fit(3, *[domain((0, 1))] * 10, domain((2,)))
    assert [detected(detectors, heard(hz)) for hz in CLASS_HZ] == [[0], [1], [2]]


def test_logistic_regression_reaches_the_minimum() -> None:
    rng = np.random.default_rng(0)
    x = rng.standard_normal((200, 6), np.float32)
    targets = (x[:, :2].T + rng.standard_normal((2, 200)) > 0).astype(np.float32)
    weights = rng.random((2, 200), np.float32) / 100
    fitted = logistic_regression(x, targets, weights, 0.01, np.zeros((2, 6), np.float32), 30)
    gradient = (weights * (1 / (1 + np.exp(-fitted @ x.T)) - targets)) @ x + 0.01 * fitted
    assert np.abs(gradient).max() < 1e-5 and (fitted.argmax(axis=1) == [0, 1]).all()


@pytest.mark.parametrize("count", [30, 300])
def test_ridge_regression_is_not_flattered_by_its_own_examples(count: int) -> None:
    rng = np.random.default_rng(0)
    x, targets = (rng.standard_normal((count, size), np.float32) for size in (60, 1))
    fitted, left_out = ridge_regression(x, targets, 0.01)
    assert np.mean((fitted(x) - targets) ** 2) < targets.var() < np.mean((left_out - targets) ** 2)


@pytest.mark.parametrize("front_end", [PANNS, EFFICIENTAT])
def test_generated_noise_and_real_audio_share_one_scale_of_levels(front_end: FrontEnd) -> None:
    rng = np.random.default_rng(0)
    white = 0.01 * rng.standard_normal(RATE, np.float32)  # -40 dBFS
    real = frame_power(front_end, front_end.to_power(front_end.log_mel(white))).mean()
    assert 10 * np.log10(real) == pytest.approx(-11, abs=1.5)
    assert frame_power(front_end, noise(front_end, 200, rng)).mean() == pytest.approx(1, rel=0.4)
