import sys
from types import SimpleNamespace

import numpy as np
import pytest

from foil_edge.runtime.event_scoring import LATE_S, Detected, Sound, score_events

LABELS = ["bark", "knock", "water"]


@pytest.fixture
def sed_eval(monkeypatch):
    """It imports `pkg_resources`, which setuptools no longer has, for nothing that is used here."""
    monkeypatch.setitem(sys.modules, "pkg_resources", SimpleNamespace())
    import sed_eval

    return sed_eval.sound_event


def listed(spans):
    return [
        {"event_label": s.label, "onset": s.start, "offset": s.end, "filename": "a"} for s in spans
    ]


def scene(seed):
    """Sounds 12 s apart, and events that are right, late, mislabelled, repeated or made up."""
    rng, sounds, events = np.random.default_rng(seed), [], []
    for start in np.arange(60) * 12 + rng.uniform(0, 1, 60):
        sounds.append(Sound(start, start + 1, str(rng.choice(LABELS))))
        for offset in rng.choice([0.3, 1.4, 2.6, 5, 8], rng.integers(3), replace=False):
            label = sounds[-1].label if rng.random() < 0.7 else str(rng.choice(LABELS))
            events.append(Detected(start + offset, start + offset, start + offset + 0.9, label))
    return sounds, events


@pytest.mark.parametrize("seed", range(3))
def test_it_agrees_with_sed_eval(sed_eval, seed):
    sounds, events = scene(seed)
    score = score_events(events, sounds, 730)
    segments = sed_eval.SegmentBasedMetrics(LABELS, time_resolution=1.0)
    # A sound lasts 1 s here, so our rule is a collar on the onset.
    onsets = sed_eval.EventBasedMetrics(LABELS, t_collar=1 + LATE_S, evaluate_offset=False)
    for metrics in segments, onsets:
        metrics.evaluate(listed(sounds), listed(events))
    for label, ours in (None, score), *score.classes.items():
        theirs = [
            each.class_wise_f_measure(label) if label else each.overall_f_measure()
            for each in (segments, onsets)
        ]
        reported = ours.found + ours.wrong_label + ours.repeats + ours.false_events
        assert ours.segment_f1 == pytest.approx(100 * theirs[0]["f_measure"])
        assert ours.recall == pytest.approx(100 * theirs[1]["recall"])
        assert ours.found / reported == pytest.approx(theirs[1]["precision"])


def test_one_endless_event_scores_badly():
    sounds = [Sound(start, start + 1, "bark") for start in range(0, 3600, 100)]
    score = score_events([Detected(0.5, 0, 3600, "bark")], sounds, 3600)
    assert (score.found, score.false_events_per_hour) == (1, 360 - 36)
    assert score.false_time_s == 3600 - 36 * (1 + LATE_S)


def test_a_long_sound_is_not_counted_again():
    score = score_events([Detected(1, 0, 300, "water")], [Sound(0, 300, "water")], 400)
    assert (score.found, score.false_events, score.false_time_s, score.segment_f1) == (1, 0, 0, 100)
