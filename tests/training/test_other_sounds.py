from dataclasses import replace

import numpy as np
import pytest
import torch

from foil_edge.audio.frontend import PANNS
from foil_edge.starter import STARTER_RUN
from foil_edge.training.data.augment import Augmenter
from foil_edge.training.data.mel_cache import BACKGROUND_LABEL, MelCache
from foil_edge.training.data.other_sounds import OtherSounds
from foil_edge.training.data.sampler import CropSampler, overlaid
from foil_edge.training.experts import ExpertTrainer, targets
from foil_edge.training.run import Run
from foil_edge.training.run_io import load_other_sounds, load_run
from foil_edge.training.settings import Choices, resolve

FRAMES = 64


def tone(band, level=0.0):
    log_mels = PANNS.silence(FRAMES)
    log_mels[:, band] = level
    return log_mels


def tones(bands):
    cache = MelCache(PANNS)
    for label, band in enumerate(bands):
        cache.add([tone(band)], label, loops=True)
    return cache


@pytest.mark.parametrize("gain_db", [-20, 0, 6])
def test_an_overlaid_sound_lies_at_the_gain_asked_for(gain_db):
    both = overlaid(PANNS, tone(10, -7), tone(40, 31), gain_db)
    assert both[:, [10, 40]] == pytest.approx(np.tile([-7, gain_db - 7], (FRAMES, 1)), abs=0.01)


def test_mixtures_name_the_classes_that_they_hold():
    bands = [10, 30]
    sampler = CropSampler([tones(bands)], Augmenter(PANNS), FRAMES)
    mixtures = sampler.mixtures([tones([50])], 300, np.random.default_rng(0))
    held = [{sound.label for sound in mixture.sounds} for mixture in mixtures]
    for mixture, labels in zip(mixtures, held, strict=True):
        if labels:
            peaks = mixture.log_mels.max(axis=0)[bands]
            assert set(np.flatnonzero(peaks > peaks.max() - 10)) == labels
    kinds = {(len(labels), bool(m.replayed)) for m, labels in zip(mixtures, held, strict=True)}
    assert kinds == {(0, False), (0, True), (1, False), (1, True), (2, False)}


def test_the_classes_in_a_crop_share_its_target_and_background_counts_only_alone():
    rows = targets([[0], [0, 1], [1, 1], [1, BACKGROUND_LABEL], [BACKGROUND_LABEL], []], 3)
    shares = [[1, 0, 0], [0.5, 0.5, 0], [0, 1, 0], [0, 1, 0], [0, 0, 1], [0, 0, 1]]
    np.testing.assert_allclose(rows, 0.9 * np.array(shares) + 0.1 / 3, rtol=1e-6)


def trained(recipe, other_sounds):
    sizes = {"width": 1, "least_steps": 3, "most_steps": 3}
    run = Run.empty(resolve(Choices(preset="tiny", recipe=recipe, sizes=sizes)))
    trainer = ExpertTrainer(replace(run, other_sounds=other_sounds), tones([10, 30]), 2, None)
    return trainer.from_scratch("E1-cnn14", "cnn14").output.weight


def test_networks_learn_from_the_starters_speech_and_music_but_never_from_its_classes():
    stored = load_other_sounds(STARTER_RUN)
    is_class = (stored.labels < len(load_run(STARTER_RUN).classes))[:, None, None]
    no_classes, only_classes = (
        OtherSounds(stored.levels * kept, stored.labels) for kept in (~is_class, is_class)
    )
    assert is_class.any()
    assert torch.equal(trained("sketch", None), trained("sketch", no_classes))
    assert not torch.equal(trained("sketch", None), trained("sketch", only_classes))
    assert torch.equal(trained("foil", None), trained("foil", only_classes)), "as published"
