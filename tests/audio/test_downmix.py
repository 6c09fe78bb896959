import numpy as np
import pytest
import soundfile
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from foil_edge.audio.decode import read_audio
from foil_edge.audio.downmix import MAX_CHANNELS, Downmixer
from foil_edge.audio.frontend import PANNS, RATE
from foil_edge.errors import FoilError

SOUND, OTHER, HISS = np.random.default_rng(0).normal(0, 0.1, (3, 3 * RATE)).astype(np.float32)
HISS, ZEROS = HISS / 1000, 0 * SOUND
# The channels, and what should be heard.
MICROPHONES = {
    "stereo": ([SOUND + OTHER, SOUND - OTHER / 2], SOUND + OTHER / 4),
    "unrelated channels": ([SOUND, OTHER], (SOUND + OTHER) / 2),
    "inverted pair": ([SOUND, HISS - SOUND], SOUND),
    "left alone": ([SOUND, ZEROS], SOUND),
    "right beside hiss": ([HISS, SOUND], SOUND),
    "third of four": ([HISS, ZEROS, SOUND, HISS], SOUND),
    "last of six": ([ZEROS] * 5 + [SOUND], SOUND),
    "array of six with playback": ([SOUND / 50] * 5 + [OTHER], SOUND / 50),
    "array of eight with playback": ([SOUND / 50] * 6 + [OTHER] * 2, SOUND / 50),
}


def assert_heard(mono, expected):
    assert min(np.std(mono - expected), np.std(mono + expected)) < 0.01 * expected.std()


def mixed(frames, channel=None):
    return Downmixer(RATE, channel).push(frames)


@pytest.mark.parametrize("name", MICROPHONES)
def test_no_microphone_comes_out_deaf(name, tmp_path):
    channels, expected = MICROPHONES[name]
    lead = RATE + 77
    frames = np.pad(np.stack(channels, axis=1), [(lead, 0), (0, 0)])
    soundfile.write(tmp_path / "a.wav", frames, RATE, "FLOAT")
    assert_heard(read_audio(tmp_path / "a.wav")[lead:], expected)
    settled = RATE // 10
    assert_heard(mixed(frames)[lead + settled :], expected[settled:])


def test_a_dc_offset_is_no_signal():
    assert_heard(mixed(np.stack([SOUND / 10, ZEROS + 0.05], axis=1))[RATE:], SOUND[RATE:] / 10)


def test_an_inverted_channel_is_remembered_through_a_long_quiet():
    quiet = np.tile(np.stack([SOUND, OTHER], axis=1) / 1000, (20, 1))
    pair = np.stack([SOUND, -SOUND], axis=1)
    assert_heard(mixed(np.concatenate([pair, quiet, pair]))[-len(SOUND) :], SOUND)


def test_a_quiet_sound_on_one_side_is_heard_after_a_loud_one_on_the_other():
    frames = np.concatenate([np.stack([SOUND, ZEROS], 1), np.stack([ZEROS, OTHER / 100], 1)])
    assert_heard(mixed(frames)[len(SOUND) :], OTHER / 100)


@given(
    st.sampled_from(list(MICROPHONES)), st.lists(st.integers(0, 3 * RATE) | st.integers(0, 3000))
)
def test_any_chunking_gives_the_same_samples(name, cuts):
    frames = np.pad(np.stack(MICROPHONES[name][0], axis=1), [(500, 0), (0, 0)])
    frames[2 * RATE :, 0] *= -1
    original, downmixer = frames.copy(), Downmixer(RATE)
    pieces = [downmixer.push(piece) for piece in np.split(frames, sorted(cuts))]
    np.testing.assert_array_equal(np.concatenate(pieces), mixed(frames))
    np.testing.assert_array_equal(frames, original)


def test_a_chosen_channel_is_taken_as_it_is():
    frames = np.stack([SOUND] * 5 + [OTHER], axis=1)
    np.testing.assert_array_equal(mixed(frames, 6), OTHER)
    with pytest.raises(FoilError, match="--channel is 7, but the source has only 6"):
        mixed(frames, 7)


@pytest.mark.parametrize("kind", ["u1", "i2", "i4", "i8"])
@pytest.mark.parametrize("channels", [1, 2])
def test_integers_are_scaled_to_full_scale(kind, channels):
    limits = np.iinfo(kind)
    mono = mixed(np.array([[limits.min] * channels, [limits.max] * channels], kind))
    assert mono.dtype == np.float32
    np.testing.assert_allclose(mono, [-1, 1], atol=0.01)


def test_a_bad_sample_spoils_neither_its_neighbours_nor_the_other_channel():
    frames = np.array([[np.nan, 0.5], [np.inf, -np.inf], [0.25, 0.25]], np.float32)
    assert mixed(frames).tolist() == [0.25, 0, 0.25]


@pytest.mark.filterwarnings("error")
@given(arrays(st.sampled_from([np.float32, np.float64]), (3000, 2)))
def test_any_floats_give_a_finite_spectrum(frames):
    assert np.isfinite(PANNS.log_mel(mixed(frames))).all()


@pytest.mark.parametrize("channels", [0, MAX_CHANNELS + 1])
def test_channels_beyond_the_limits_are_refused(channels):
    with pytest.raises(FoilError, match="channels"):
        mixed(np.zeros((4, channels), np.float32))
