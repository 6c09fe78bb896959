import io
import os
import struct
import subprocess
import sys
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import av
import numpy as np
import pytest
import soundfile
import soxr
from hypothesis import given
from hypothesis import strategies as st
from support import public_data, with_latin_1_title

from foil_edge.audio.decode import container_blocks, read_audio, read_blocks
from foil_edge.audio.frontend import RATE
from foil_edge.errors import FoilError

LOSSLESS = [
    *[("WAV", kind) for kind in ("PCM_U8", "PCM_16", "PCM_24", "PCM_32", "FLOAT", "DOUBLE")],
    ("WAV", "ULAW"),
    ("WAV", "ALAW"),
    ("WAVEX", "PCM_24"),
    ("RF64", "PCM_16"),
    ("FLAC", "PCM_16"),
    ("FLAC", "PCM_24"),
    ("AIFF", "PCM_16"),
]
LOSSY = [("MP3", "MPEG_LAYER_III"), ("OGG", "VORBIS"), ("OGG", "OPUS")]
PLACEHOLDERS = [0, 0x7FFFF000, 0x7FFFFFFF, 0x80000000, 0xFFFFFFFF]


def tones(rate=48000, channels=2, seconds=1.0):
    """Another pitch on each channel: (samples, channels)."""
    cycles = np.outer(np.arange(int(rate * seconds)) / rate, 300 + 70 * np.arange(channels))
    return (0.5 * np.sin(2 * np.pi * cycles)).astype(np.float32)


def encoded(form="WAV", kind="PCM_16", rate=48000, channels=2, seconds=1.0):
    buffer = io.BytesIO()
    soundfile.write(buffer, tones(rate, channels, seconds), rate, kind, format=form)
    return buffer.getvalue()


def reference(content):
    frames, rate = soundfile.read(io.BytesIO(content), dtype="float32", always_2d=True)
    return soxr.resample(frames.mean(axis=1), rate, RATE)


def write_m4a(path, **options):
    with av.open(path, "w", "ipod", container_options=options) as container:
        stream = container.add_stream("aac", 44100, layout="stereo")
        frame = av.AudioFrame.from_ndarray(tones(44100).T.copy(), "fltp", "stereo")
        frame.sample_rate, frame.pts = 44100, 0
        container.mux([*stream.encode(frame), *stream.encode(None)])
    return path.read_bytes()


def with_length(wav, length):
    stated, place = struct.pack("<I", length), wav.index(b"data") + 4
    return wav[:4] + stated + wav[8:place] + stated + wav[place + 4 :]


class Trickle(io.RawIOBase):
    """A pipe whose writer sends `step` bytes at a time."""

    def __init__(self, content, step=4096):
        self.content, self.step = io.BytesIO(content), step

    def read(self, count):
        return self.content.read(min(count, self.step))


def piped(content, step=4096):
    return np.concatenate(list(read_blocks(Trickle(content, step))))


@pytest.fixture
def decoded(tmp_path):
    def decode(content, name="clip.wav"):
        (tmp_path / name).write_bytes(content)
        return read_audio(tmp_path / name)

    return decode


@pytest.mark.parametrize(("form", "kind"), LOSSLESS + LOSSY)
def test_each_format_matches_libsndfile(decoded, form, kind):
    content = encoded(form, kind, seconds=3)
    samples = decoded(content, f"clip.{form}")
    assert samples.dtype == np.float32
    np.testing.assert_allclose(samples, reference(content), atol=5e-3 if kind == "OPUS" else 1e-5)


@pytest.mark.parametrize(
    ("rate", "channels"), [(8000, 1), (22050, 3), (RATE, 1), (44100, 6), (192_000, 8), (16000, 64)]
)
def test_rates_and_channels(decoded, rate, channels):
    content = encoded(rate=rate, channels=channels, seconds=0.2)
    np.testing.assert_allclose(decoded(content), reference(content), atol=1e-5)


@pytest.mark.parametrize("channels", [8, 12])
def test_many_planar_channels(decoded, channels):
    content = encoded("OGG", "VORBIS", channels=channels, seconds=0.2)
    # FFmpeg drops the last 3 ms of a Vorbis stream that has a single page.
    np.testing.assert_allclose(decoded(content)[:6000], reference(content)[:6000], atol=1e-5)


@pytest.mark.parametrize("options", [{}, {"movflags": "faststart"}])
def test_m4a_holds_what_was_encoded(tmp_path, options):
    write_m4a(tmp_path / "memo.m4a", **options)
    error = read_audio(tmp_path / "memo.m4a")[:RATE] - tones(RATE).mean(axis=1)
    assert error.std() < 0.05


def test_other_peoples_files():
    not_in_libsndfile = {
        "gs-16b-1c-44100hz.aac": 15.85,
        "gs-16b-1c-44100hz.m4a": 15.83,
        "gs-16b-1c-8000hz.amr": 15.84,
        "testing.m4a": 3.2,
        "test-8000Hz-le-3ch-5S-64bit.wav": 5 / 8000,
    }
    paths = sorted(public_data("formats").glob("*/*"))
    assert len(paths) > 30
    for path in [*paths, public_data("ambience/hallwaynoises1.mp3")]:
        content = path.read_bytes()
        if content.startswith(b"RIFX"):
            with pytest.raises(FoilError, match="big-endian"):
                read_audio(path)
        elif path.name in not_in_libsndfile:
            seconds = len(read_audio(path)) / RATE
            assert seconds == pytest.approx(not_in_libsndfile[path.name], rel=0.005), path
        else:
            samples, expected = read_audio(path), reference(content)
            # The two ADPCM decoders round differently, and end at different places in a block.
            assert 0 <= len(samples) - len(expected) <= len(expected) / 1000, path
            tolerance = 0.1 if path.suffix == ".opus" or "adpcm" in path.name else 1e-4
            error = samples[: len(expected)] - expected
            assert np.linalg.norm(error) <= tolerance * np.linalg.norm(expected), path


@pytest.mark.parametrize(
    "name",
    ["Cri du bébé 1.WAV", "wrong.mp3", "bare", "concat:a|b.wav", "pipe:0", "take%03d.png", "-"],
)
def test_a_name_is_only_a_name(tmp_path, monkeypatch, name):
    monkeypatch.chdir(tmp_path)
    (tmp_path / name).write_bytes(encoded(seconds=0.1))
    assert len(read_audio((tmp_path / name).relative_to(tmp_path))) == RATE // 10


@pytest.mark.parametrize("name", ["list.wav", "list.m3u8"])
@pytest.mark.parametrize(
    "playlist",
    [
        "ffconcat version 1.0\nfile real.mp3\n",
        "#EXTM3U\n#EXT-X-TARGETDURATION:1\n#EXTINF:1,\nreal.mp3\n#EXT-X-ENDLIST\n",
    ],
)
def test_a_playlist_is_not_followed(decoded, tmp_path, monkeypatch, playlist, name):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "real.mp3").write_bytes(encoded(*LOSSY[0]))
    with pytest.raises(FoilError, match="not audio"):
        decoded(playlist.encode(), name)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "empty"),
        (encoded(seconds=0), "empty"),
        (b"These are my notes.\n" * 50, "not audio"),
        (np.random.default_rng(0).bytes(50_000), "not audio"),
        (bytes(5000), "not audio"),
        (encoded()[:8], "cut off"),
        (encoded()[:30], "cut off"),
        (b"RIFX" + encoded()[4:], "big-endian"),
        (encoded(rate=500), "sample rate"),
        (encoded(rate=1_000_000, seconds=0.01), "sample rate"),
        (encoded(channels=65, seconds=0.01), "channels"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_file_is_named_with_its_cause(decoded, content, cause):
    with pytest.raises(FoilError, match=rf"bad\.mp3: .*{cause}"):
        decoded(content, "bad.mp3")


def test_a_missing_file_and_a_folder_are_named(tmp_path):
    with pytest.raises(FoilError, match=r"gone\.wav: No such file"):
        read_audio(tmp_path / "gone.wav")
    with pytest.raises(FoilError, match="Is a directory"):
        read_audio(tmp_path)


@pytest.mark.parametrize(("form", "kind"), [LOSSLESS[1], *LOSSLESS[-5:], *LOSSY])
def test_a_cut_off_file_is_refused(decoded, form, kind):
    content = encoded(form, kind)
    for fraction in (0.003, 0.05, 0.3, 0.5, 0.8):
        with pytest.raises(FoilError, match=r"clip\.wav: cut off"):
            decoded(content[: int(len(content) * fraction)])


@pytest.mark.parametrize("options", [{}, {"movflags": "faststart"}])
def test_a_cut_off_m4a_is_refused(decoded, tmp_path, options):
    content = write_m4a(tmp_path / "whole.m4a", **options)
    with pytest.raises(FoilError, match=r"clip\.wav: cut off"):
        decoded(content[: len(content) // 2])


@pytest.mark.parametrize(("form", "kind"), [LOSSLESS[1], LOSSLESS[-3], *LOSSY])
def test_a_tag_after_the_audio_is_not_audio(decoded, form, kind):
    content = encoded(form, kind)
    tag = b"TAG" + "Café".encode("latin-1").ljust(125, b"\0")
    np.testing.assert_array_equal(decoded(content + tag), decoded(content))


def test_an_mp3s_cover_art_hides_neither_its_audio_nor_a_cut(decoded):
    content = encoded(*LOSSY[0], seconds=10)
    tag = b"ID3\3\0\0" + bytes([0, 100, 0, 0]) + bytes(100 << 14)  # seven bits a byte
    np.testing.assert_array_equal(decoded(tag + content), decoded(content))
    with pytest.raises(FoilError, match="cut off"):
        decoded(tag + content[: len(content) // 2])


def test_joined_mp3s_may_change_rate(decoded):
    content = encoded(*LOSSY[0]) + encoded(*LOSSY[0], rate=22050, channels=1)
    assert len(decoded(content)) / RATE == pytest.approx(2, abs=0.2)


@pytest.mark.parametrize("length", PLACEHOLDERS)
def test_a_placeholder_length_is_not_a_cut(decoded, length):
    wav = encoded()
    np.testing.assert_array_equal(decoded(with_length(wav, length)), decoded(wav))
    np.testing.assert_array_equal(piped(with_length(wav, length)), decoded(wav))


def test_a_pipe_may_stop_inside_a_sample():
    assert len(piped(with_length(encoded(rate=RATE), 0xFFFFFFFF)[:-1])) == RATE - 1


def test_a_pipe_with_a_true_length_ends_there_and_no_sooner():
    assert len(piped(encoded() + b"LIST\x10\0\0\0" + bytes(16))) == RATE
    with pytest.raises(FoilError, match="standard input: cut off"):
        piped(encoded()[:-1000])


@given(st.sampled_from(LOSSLESS[:10]), st.integers(1, 3), st.integers(1, 3000))
def test_any_pace_of_a_pipe_gives_the_same_samples(form, channels, step):
    wav = encoded(*form, channels=channels, seconds=0.05)
    np.testing.assert_allclose(piped(wav, step), reference(wav), atol=1e-5)


@pytest.mark.parametrize("kind", ["PCM_U8", "PCM_16", "PCM_32", "FLOAT"])
def test_a_live_pipe_is_heard_before_it_closes(kind):
    reading, writing = os.pipe()
    with os.fdopen(reading, "rb") as pipe, ThreadPoolExecutor(1) as pool:

        def hear():
            blocks, count = read_blocks(pipe), 0
            while count < 0.1 * RATE:
                count += len(next(blocks))
            return count

        with os.fdopen(writing, "wb", 0) as recorder:
            recorder.write(with_length(encoded("WAV", kind, 16000, 1, 0.2), 0x80000000))
            assert pool.submit(hear).result(timeout=10) <= 0.2 * RATE


def test_a_long_file_comes_in_pieces(tmp_path):
    soundfile.write(tmp_path / "long.wav", np.zeros(8000 * 300, np.int16), 8000)
    tracemalloc.start()
    sizes = [len(block) for block in read_blocks(tmp_path / "long.wav")]
    _, peak_bytes = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert sum(sizes) == 300 * RATE
    assert min(sizes) > 0 and max(sizes) <= 4 * RATE and peak_bytes < 4e6


def test_an_open_container_gives_the_same_samples(decoded):
    content = encoded(*LOSSY[0])
    with av.open(io.BytesIO(content)) as container:
        blocks = list(container_blocks(container))
    assert max(map(len, blocks)) < RATE / 10
    np.testing.assert_array_equal(np.concatenate(blocks), decoded(content))


@pytest.mark.parametrize(("form", "kind"), [LOSSLESS[1], ("WAV", "FLOAT"), LOSSLESS[-3], *LOSSY])
@given(damage=st.dictionaries(st.integers(0, 400), st.integers(0, 255), min_size=1))
@pytest.mark.parametrize("source", [io.BytesIO, Trickle])
def test_damage_gives_finite_samples_or_a_message(form, kind, source, damage):
    content = bytearray(encoded(form, kind, 16000, 1, 0.2))
    for place, value in damage.items():
        content[place % len(content)] = value
    try:
        samples = np.concatenate(list(read_blocks(source(content))))
    except FoilError as error:
        assert str(error).startswith("standard input: ")
    else:
        assert np.isfinite(samples).all()


def test_importing_the_decoder_does_not_load_ffmpeg():
    code = "import sys, foil_edge.audio.decode; sys.exit('av' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


def test_a_title_that_is_not_utf_8_does_no_harm(decoded):
    content = encoded()
    assert decoded(with_latin_1_title(content)).tobytes() == decoded(content).tobytes()
