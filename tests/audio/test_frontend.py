import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from references.librosa_front_end import librosa_log_mel
from references.make_torchaudio_log_mel import STORED, signal
from support import public_data

from foil_edge.audio.decode import read_audio
from foil_edge.audio.frontend import FRONT_ENDS, PANNS


def test_matches_librosa():
    assert np.abs(PANNS.log_mel(signal()) - librosa_log_mel(signal())).max() < 0.01


def test_matches_librosa_on_real_recordings():
    for folder in sorted(public_data("esc10").glob("*/")):
        samples = read_audio(min(folder.iterdir()))
        assert np.abs(PANNS.log_mel(samples) - librosa_log_mel(samples)).max() < 0.01, folder.name


def test_matches_torchaudio():
    assert np.abs(PANNS.log_mel(signal()) - np.load(STORED)).max() < 0.01


def test_four_seconds_are_401_frames():
    assert PANNS.log_mel(np.zeros(128_000, np.float32)).shape == (401, 64)


@pytest.mark.parametrize("front_end", FRONT_ENDS.values())
@given(st.integers(1, 2000) | st.integers(1, 40_000), st.lists(st.integers(0, 40_000), max_size=8))
def test_any_chunking_gives_the_same_frames(front_end, length, cuts):
    samples = np.resize(signal(), length)
    pieces = front_end.log_mel_pieces(np.split(samples, sorted(cuts)))
    np.testing.assert_array_equal(np.concatenate(list(pieces)), front_end.log_mel(samples))
