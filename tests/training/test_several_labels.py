"""Clips with several labels, spans, and "is not X", from the files to the examples."""

import numpy as np
import pytest

from foil_edge.audio.frontend import PANNS, RATE, Floats
from foil_edge.audio.wav import write_wav
from foil_edge.data.dataset import BACKGROUND, Clip
from foil_edge.errors import FoilError
from foil_edge.training.data.loading import read_clips
from foil_edge.training.data.mel_cache import MelCache
from foil_edge.training.head.detector import fit_detectors
from foil_edge.training.head.examples import NOTHING, Examples, domain_examples, replay_negatives

FRAMES, CLASSES = 96, ["low", "high"]
LOW, HIGH, BOTH, NEAR_LOW = (0, 1), (1, 2), (2, 3), (3, 4)


def embed(log_mels: Floats) -> Floats:
    x = (10 ** (log_mels / 20)).mean(axis=1)
    return x / (np.linalg.norm(x, axis=1, keepdims=True) + np.float32(1e-9))


@pytest.fixture(scope="module")
def recording(tmp_path_factory):
    path = tmp_path_factory.mktemp("labels") / "a.wav"
    low, high, near = (
        0.1 * np.sin(2 * np.pi * hz * np.arange(RATE) / RATE) for hz in (700, 3000, 760)
    )
    write_wav(path, np.concatenate([low, high, low + high, near]))
    return path


def cached(path, *rows) -> MelCache:
    clips = [Clip(path, label, "d", "train", *span, **marks) for label, span, marks in rows]
    return read_clips([clips], CLASSES, PANNS, None)[0]


def examples_of(cache: MelCache) -> Examples:
    rng, no_replay = np.random.default_rng(0), MelCache(PANNS)
    own = domain_examples(cache, [], no_replay, FRAMES, embed, rng, 7, effort=0.5)
    return Examples.concatenate([own, replay_negatives(no_replay, FRAMES, embed, rng, 0.2)])


def logits(recording, span, *rows) -> Floats:
    plain = ("low", LOW, {}), ("high", HIGH, {})
    detectors = fit_detectors(examples_of(cached(recording, *plain, *rows)), 2, 0.96)
    heard = cached(recording, ("low", span, {}))
    return detectors.presence(embed(heard.read(heard.clips[0], np.arange(FRAMES))[None]))[0]


def test_spans_keep_their_order_and_equal_the_same_audio_cut_out(recording, tmp_path):
    cache = cached(recording, ("high", HIGH, {}), ("low", LOW, {}))
    write_wav(tmp_path / "cut.wav", 0.1 * np.sin(2 * np.pi * 3000 * np.arange(RATE) / RATE))
    cut = cached(tmp_path / "cut.wav", ("high", (), {}))
    assert cache.labels.tolist() == [1, 0]
    frames = np.arange(cut.clips[0].length)
    assert np.array_equal(cache.read(cache.clips[0], frames), cut.read(cut.clips[0], frames))


def test_a_clip_is_no_negative_for_its_other_labels(recording):
    unmarked = logits(recording, BOTH, *[("low", BOTH, {})] * 4)
    marked = logits(recording, BOTH, *[("low", BOTH, {"others": ("high",)})] * 4)
    assert marked[1] > unmarked[1] + 1


def test_is_not_x_counts_against_x_alone(recording):
    def with_marks(span, **marks):
        return logits(recording, span, *[(BACKGROUND, span, marks)] * 6)

    assert with_marks(NEAR_LOW, absent=("low",))[0] < logits(recording, NEAR_LOW)[0] - 1
    assert with_marks(HIGH, absent=("low",))[1] > with_marks(HIGH)[1] + 1
    with pytest.raises(FoilError, match="not owl, but there is no such class"):
        with_marks(HIGH, absent=("owl",))


def test_marks_follow_their_classes_and_a_hard_negative_goes_with_its_class(recording):
    rows = ("high", BOTH, {"others": ("low",)}), (BACKGROUND, HIGH, {"absent": ("low",)})
    examples = examples_of(cached(recording, *rows))
    swapped = examples.relabelled(np.array([1, 0, NOTHING]))
    assert examples.may_hold(0).any() and examples.may_hold(1).any()
    assert all(np.array_equal(swapped.may_hold(n), examples.may_hold(1 - n)) for n in (0, 1))
    without_low = examples.relabelled(np.array([NOTHING, 0, NOTHING]))
    assert len(without_low) == (examples.absent == NOTHING).all(axis=1).sum() < len(examples)
    assert not without_low.may_hold(0).any()
