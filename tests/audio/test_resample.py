import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from foil_edge.audio.frontend import PANNS, RATE, level_db
from foil_edge.audio.resample import MAX_CHANNELS, MAX_RATE, MIN_RATE, Resampler, to_mono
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


def test_mono_is_the_mean_and_leaves_its_input_alone():
    frames = NOISE.reshape(-1, 3).copy()
    np.testing.assert_allclose(to_mono(frames), frames.mean(axis=1), atol=1e-6)
    np.testing.assert_array_equal(frames.ravel(), NOISE)
    assert to_mono(frames[:0]).shape == (0,)


@pytest.mark.parametrize("kind", ["u1", "i2", "i4", "i8"])
def test_integers_are_scaled_to_full_scale(kind):
    limits = np.iinfo(kind)
    mono = to_mono(np.array([[limits.min] * 2, [limits.max] * 2], kind))
    np.testing.assert_allclose(mono, [-1, 1], atol=0.01)


def test_a_bad_sample_spoils_neither_its_neighbours_nor_the_other_channel():
    frames = np.array([[np.nan, 0.5], [np.inf, -np.inf], [0.25, 0.25]], np.float32)
    assert to_mono(frames).tolist() == [0.25, 0, 0.25]


@pytest.mark.filterwarnings("error")
@given(arrays(st.sampled_from([np.float32, np.float64]), (2000, 2)))
def test_any_floats_give_a_finite_spectrum(frames):
    assert np.isfinite(level_db(PANNS.log_mel(resample([to_mono(frames)], 48000)))).all()


@pytest.mark.parametrize("rate", [0, MIN_RATE - 1, MAX_RATE + 1])
def test_rates_beyond_the_limits_are_refused(rate):
    with pytest.raises(FoilError, match="sample rate"):
        Resampler(rate)


@pytest.mark.parametrize("channels", [0, MAX_CHANNELS + 1])
def test_channels_beyond_the_limits_are_refused(channels):
    with pytest.raises(FoilError, match="channels"):
        to_mono(np.zeros((4, channels), np.float32))
