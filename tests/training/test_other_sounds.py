from dataclasses import replace

import numpy as np
import pytest
import torch

from foil_edge.audio.frontend import PANNS, level_db
from foil_edge.starter import STARTER_RUN
from foil_edge.training.data.augment import Augmenter
from foil_edge.training.data.mel_cache import BACKGROUND_LABEL, MelCache
from foil_edge.training.data.other_sounds import OtherSounds
from foil_edge.training.data.sampler import CropSampler, among_others, overlaid
from foil_edge.training.experts import ExpertTrainer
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


def test_crops_among_other_sounds_are_labelled_with_the_classes_that_they_hold():
    augmenter, bands = Augmenter(PANNS, "light"), [10, 30]
    own, others = (CropSampler([tones(each)], augmenter, FRAMES) for each in (bands, [50]))
    crops, labels = among_others(own, others, 0.25, 200, np.random.default_rng(0))
    assert (labels[150:] == BACKGROUND_LABEL).all()
    peaks = crops.max(axis=1) - level_db(crops).max(axis=1, keepdims=True)
    is_sound = labels[:, 0] != BACKGROUND_LABEL
    for label, band in enumerate(bands):
        assert ((peaks[:, band] > -15) == (labels == label).any(axis=1))[is_sound].all()
    assert (labels[:, 0] != labels[:, 1]).any(), "some are pairs"
    assert (peaks[is_sound, 50] > -15).any(), "some are covered"


def trained(recipe, other_sounds):
    sizes = {"width": 1, "least_steps": 12, "most_steps": 12}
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
