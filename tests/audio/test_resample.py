import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from foil_edge.audio.frontend import RATE
from foil_edge.audio.resample import MAX_RATE, MIN_RATE, Resampler
from foil_edge.errors import FoilError

NOISE = np.random.default_rng(0).uniform(-1, 1, 9000).astype(np.float32)


def resample(pieces, rate):
    resampler = Resampler(rate)
    return np.concatenate([*map(resampler.push, pieces), resampler.finish()])


def tone(hz, rate):
    return np.sin(2 * np.pi * hz * np.arange(rate) / rate).astype(np.float32)


@pytest.mark.parametrize("rate", [MIN_RATE, 8000, 11025, 16000, 44100, 48000, 96000, MAX_RATE])
def test_a_tone_keeps_its_pitch_phase_and_length(rate):
    result = resample([tone(200, rate)], rate)
    assert result.dtype == np.float32 and len(result) == RATE
    np.testing.assert_allclose(result[4000:-4000], tone(200, RATE)[4000:-4000], atol=1e-4)


@pytest.mark.parametrize(("hz", "gain"), [(14_000, 1), (18_000, 0)])
def test_the_top_band_passes_and_nothing_folds_into_it(hz, gain):
    result = resample([tone(hz, 48000)], 48000)[1000:-1000]
    assert result.std() * 2**0.5 == pytest.approx(gain, abs=1e-3)


@given(st.sampled_from([8000, 22050, RATE, 44100, 48000]), st.lists(st.integers(0, len(NOISE))))
def test_any_chunking_gives_the_same_samples(rate, cuts):
    pieces = np.split(NOISE, sorted(cuts))
    np.testing.assert_array_equal(resample(pieces, rate), resample([NOISE], rate))


def test_the_front_ends_own_rate_is_left_alone():
    np.testing.assert_array_equal(Resampler(RATE).push(NOISE), NOISE)


@pytest.mark.parametrize("rate", [0, MIN_RATE - 1, MAX_RATE + 1])
def test_rates_beyond_the_limits_are_refused(rate):
    with pytest.raises(FoilError, match="sample rate"):
        Resampler(rate)
