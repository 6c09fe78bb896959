import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import public_data

from foil_edge.audio.frontend import EFFICIENTAT, PANNS
from foil_edge.data.audioset import audioset_classes
from foil_edge.training.checkpoints import read_checkpoint
from foil_edge.training.data.mel_cache import MelCache
from foil_edge.training.data.noise import frame_power
from foil_edge.training.data.other_sounds import synthesized
from foil_edge.training.data.synthesis import household, music, speech, synthesize
from foil_edge.training.head.detection import float_embedder
from foil_edge.training.models.backbone import frozen
from foil_edge.training.run import ExpertNetwork


@pytest.mark.parametrize("kind", [speech, music, household])
@given(st.sampled_from([PANNS, EFFICIENTAT]), st.integers(64, 400), st.integers(0, 2**32))
def test_a_sound_has_the_length_asked_for_and_a_real_level(kind, front_end, frames, seed):
    log_mels = synthesize(kind, front_end, frames, np.random.default_rng(seed))
    assert (log_mels.shape, log_mels.dtype) == ((frames, front_end.bands), np.float32)
    assert frame_power(front_end, front_end.to_power(log_mels)).max() == pytest.approx(100, 0.01)


@pytest.mark.parametrize(("kind", "name"), [(speech, "Speech"), (music, "Music")])
def test_a_network_trained_on_real_audio_hears_speech_and_music(kind, name):
    network = frozen(read_checkpoint(public_data("pretrained/mn04_as.pt"), None))
    rng = np.random.default_rng(0)
    windows = np.stack([synthesize(kind, EFFICIENTAT, 192, rng) for _ in range(30)])
    embeddings = float_embedder(ExpertNetwork("base", network), 192)(windows)
    logits = embeddings @ network.output.weight.cpu().numpy().T + network.output.bias.cpu().numpy()
    assert (logits.argmax(axis=1) == audioset_classes().index(name)).mean() > 0.6


def test_synthesized_sounds_take_no_label_of_those_that_they_join():
    cache = MelCache(PANNS)
    cache.add([PANNS.silence(64)], 7)
    labels = synthesized(PANNS, 30).added_to(cache).labels
    assert len(labels) > 30 and labels[0] == 7 < labels[1:].min()
