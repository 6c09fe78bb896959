import io
import os
import re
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
from support import need_program, public_data, with_latin_1_title

from foil_edge.audio.decode import read_audio, read_blocks
from foil_edge.audio.frontend import RATE
from foil_edge.audio.timestamps import MAX_GAPS_S, GapTracker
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
    cycles = np.outer(np.arange(int(rate * seconds)) / rate, 300 + 70 * (np.arange(channels) % 16))
    return (0.5 * np.sin(2 * np.pi * cycles)).astype(np.float32)


def encoded(form="WAV", kind="PCM_16", rate=48000, channels=2, seconds=1.0):
    buffer = io.BytesIO()
    soundfile.write(buffer, tones(rate, channels, seconds), rate, kind, format=form)
    return buffer.getvalue()


def reference(content):
    frames, rate = soundfile.read(io.BytesIO(content), dtype="float32", always_2d=True)
    microphones = {6: 5, 8: 6}.get(frames.shape[1])  # the rest may be an array's playback
    return soxr.resample(frames[:, :microphones].mean(axis=1), rate, RATE)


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


@pytest.mark.parametrize("channels", [9, 12])
def test_many_planar_channels(decoded, channels):
    content = encoded("OGG", "VORBIS", channels=channels, seconds=0.2)
    # FFmpeg drops the last 3 ms of a Vorbis stream that has a single page.
    np.testing.assert_allclose(decoded(content)[:6000], reference(content)[:6000], atol=1e-5)


@pytest.mark.parametrize("options", [{}, {"movflags": "faststart"}])
def test_m4a_holds_what_was_encoded(tmp_path, options):
    write_m4a(tmp_path / "memo.m4a", **options)
    error = read_audio(tmp_path / "memo.m4a")[:RATE] - tones(RATE).mean(axis=1)
    assert error.std() < 0.05


def test_other_peoples_files(capsys):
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
        if path.name in not_in_libsndfile:
            seconds = len(read_audio(path)) / RATE
            assert seconds == pytest.approx(not_in_libsndfile[path.name], rel=0.005), path
        else:
            samples, expected = read_audio(path), reference(content)
            # The two ADPCM decoders round differently, and end at different places in a block.
            assert 0 <= len(samples) - len(expected) <= len(expected) / 1000, path
            tolerance = 0.1 if path.suffix == ".opus" or "adpcm" in path.name else 1e-4
            error = samples[: len(expected)] - expected
            assert np.linalg.norm(error) <= tolerance * np.linalg.norm(expected), path
    assert capsys.readouterr().err == ""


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
def test_a_cut_off_file_is_read_as_far_as_it_goes(decoded, capsys, form, kind):
    content = encoded(form, kind, seconds=6)
    whole, part = decoded(content), decoded(content[: len(content) * 2 // 3])
    assert 2 < len(part) / RATE < 5
    np.testing.assert_allclose(part[:-1500], whole[: len(part) - 1500], atol=1e-4)
    lines = capsys.readouterr().err.splitlines()
    if form != "OGG":  # which states no length
        (line,) = lines
        missing_s = float(re.search(r"clip\.wav: .* ([\d.]+) s short", line)[1])
        assert missing_s == pytest.approx(6 - len(part) / RATE, abs=0.11)
    with pytest.raises(FoilError, match=r"clip\.wav: cut off"):
        decoded(content[:30])


def test_damage_after_some_audio_is_a_remark(decoded, capsys):
    assert len(decoded(encoded() + encoded()[:30])) == RATE
    assert "cannot be read after 1.0 s (cut off" in capsys.readouterr().err


def test_a_cut_off_m4a_is_refused_only_if_its_index_is_lost(decoded, tmp_path, capsys):
    content = write_m4a(tmp_path / "whole.m4a", movflags="faststart")
    assert 0.3 < len(decoded(content[: len(content) // 2])) / RATE < 0.6
    assert "short of the length" in capsys.readouterr().err
    content = write_m4a(tmp_path / "whole.m4a")
    with pytest.raises(FoilError, match="has no index"):
        decoded(content[: len(content) // 2])


@given(st.sampled_from(["PCM_16", "PCM_24", "FLOAT"]), st.integers(1, 30_000), st.booleans())
def test_no_stated_length_loses_a_sample(kind, length, pipe):
    wav = encoded("WAV", kind, RATE, seconds=0.05)
    content = with_length(wav, length)
    samples = np.concatenate(list(read_blocks(Trickle(content) if pipe else io.BytesIO(content))))
    np.testing.assert_allclose(samples, reference(wav), atol=1e-6)


@pytest.mark.parametrize(("form", "kind"), [LOSSLESS[1], *LOSSY])
def test_joined_files_may_change_rate_and_channels(decoded, form, kind):
    content = encoded(form, kind, seconds=2) + encoded(form, kind, 16000, 1, seconds=2)
    for samples in decoded(content), piped(content):
        assert len(samples) / RATE == pytest.approx(4, abs=0.2)
        assert np.abs(np.fft.rfft(samples[-RATE:])).argmax() == 300


@pytest.mark.parametrize("sign_extended", [True, False])
def test_arecords_24_bits_in_four_bytes(decoded, sign_extended):
    words = np.rint(tones(RATE) * 2**23).astype("<i4")
    data = (words if sign_extended else words & 0xFFFFFF).tobytes()
    header = b"RIFF", 36 + len(data), b"WAVEfmt ", 16, 1, 2, RATE, 8 * RATE, 8, 24, b"data"
    content = struct.pack("<4sI8sIHHIIHH4sI", *header, len(data)) + data
    for samples in decoded(content), piped(content):
        np.testing.assert_allclose(samples, tones(RATE).mean(axis=1), atol=1e-6)


@pytest.mark.parametrize("kind", ["ALAW", "ULAW"])
def test_every_g711_code_matches_libsndfile(decoded, kind):
    content = encoded("WAV", kind, RATE, 1, 256 / RATE)[:-256] + bytes(range(256))
    np.testing.assert_array_equal(decoded(content), reference(content))


def with_timestamps(path, expression):
    """Six seconds of silence with a beep in the last, whose timestamps FFmpeg has moved."""
    source = "aevalsrc='0.5*sin(2000*t)*gte(t,5)':s=32000:d=6"
    command = "-v", "error", "-f", "lavfi", "-i", source, "-af", f"asetpts='{expression}'", path
    subprocess.run([need_program("ffmpeg"), *command], check=True)
    return path


@pytest.mark.parametrize(("suffix", "lost_s"), [("mp4", 0.5), ("mkv", 5.0), ("ts", 2.0)])
def test_a_dropout_keeps_later_sounds_at_their_times(tmp_path, capsys, suffix, lost_s):
    samples = read_audio(with_timestamps(tmp_path / f"a.{suffix}", f"PTS+gte(T,2)*{lost_s}/TB"))
    assert np.argmax(samples > 0.2) / RATE == pytest.approx(5 + lost_s, abs=0.05)
    (line,) = capsys.readouterr().err.splitlines()
    assert f"a.{suffix}: {lost_s} s of audio is missing" in line


def test_an_absurd_timestamp_is_not_filled_with_silence(tmp_path, capsys):
    path = with_timestamps(tmp_path / "a.mkv", f"PTS+gte(T,2)*{100 * MAX_GAPS_S}/TB")
    assert sum(map(len, read_blocks(path))) / RATE == pytest.approx(6, abs=0.1)
    (line,) = capsys.readouterr().err.splitlines()
    assert "too long to fill" in line and "short of" not in line


@given(st.lists(st.floats(-1e9, 1e9) | st.floats(0, 3000) | st.none(), max_size=50))
def test_any_timestamps_give_bounded_silence(timestamps):
    tracker = GapTracker()
    gaps = [tracker.gap_before(timestamp, 0.02) for timestamp in timestamps]
    assert min(gaps, default=0) >= 0 and sum(gaps) <= MAX_GAPS_S + 0.02 * len(gaps)


@pytest.mark.parametrize(
    ("name", "seconds", "remark"),
    [
        ("arecord_s24_le.wav", 4, None),
        ("size_44_over.wav", 5, None),
        ("video.m4v", 5, None),
        ("one_channel_inverted.flac", 35, None),
        ("length_doubled.flac", 5, "5.0 s short"),
        ("sox.amr", 5, "0.8 s of audio is missing"),
        ("dropout_half_second.mp4", 40, "0.5 s of audio is missing"),
        ("dropout_five_seconds.mkv", 40, "5.0 s of audio is missing"),
    ],
)
def test_files_that_users_have_reported(capsys, name, seconds, remark):
    samples = read_audio(public_data(f"cases/{name}"))
    assert len(samples) / RATE == pytest.approx(seconds, abs=0.05) and samples.max() > 0.3
    lines = capsys.readouterr().err.splitlines()
    assert [remark in line for line in lines] == [True] * bool(remark)


@pytest.mark.parametrize(("form", "kind"), [LOSSLESS[1], LOSSLESS[-3], *LOSSY])
def test_a_tag_after_the_audio_is_not_audio(decoded, form, kind):
    content = encoded(form, kind)
    tag = b"TAG" + "Café".encode("latin-1").ljust(125, b"\0")
    np.testing.assert_array_equal(decoded(content + tag), decoded(content))


def test_an_mp3s_cover_art_hides_neither_its_audio_nor_a_cut(decoded, capsys):
    content = encoded(*LOSSY[0], seconds=10)
    tag = b"ID3\3\0\0" + bytes([0, 100, 0, 0]) + bytes(100 << 14)  # seven bits a byte
    np.testing.assert_array_equal(decoded(tag + content), decoded(content))
    assert capsys.readouterr().err == ""
    decoded(tag + content[: len(content) // 2])
    assert "short of the length in its header" in capsys.readouterr().err


@pytest.mark.parametrize("length", PLACEHOLDERS)
def test_a_placeholder_length_is_not_a_cut(decoded, length):
    wav = encoded()
    np.testing.assert_array_equal(decoded(with_length(wav, length)), decoded(wav))
    np.testing.assert_array_equal(piped(with_length(wav, length)), decoded(wav))


def test_a_pipe_may_stop_inside_a_sample():
    assert len(piped(with_length(encoded(rate=RATE), 0xFFFFFFFF)[:-1])) == RATE - 1


@pytest.mark.parametrize("chunk", [b"LIST", b"iXML"])
def test_chunks_after_the_samples_are_not_audio(decoded, chunk):
    content = encoded() + chunk + b"\x40\0\0\0" + bytes(range(64))
    content = b"RIFF" + struct.pack("<I", len(content) - 8) + content[8:]
    assert len(piped(content)) == len(decoded(content)) == RATE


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
