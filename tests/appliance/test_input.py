"""`listen --input` on files and standard input, and what it prints."""

import io
import json
import shutil
import signal
import subprocess
import time
from pathlib import Path

import numpy as np
import pytest
import soundfile
import soxr
from rigs.process import Running
from support import COMMAND, foil, foil_json

from foil_edge.appliance.lines import clock, describe
from foil_edge.appliance.messages import Status
from foil_edge.appliance.pipe import pipe_items
from foil_edge.audio.decode import read_blocks
from foil_edge.audio.frontend import RATE
from foil_edge.runtime.messages import Event


def piped(content, *arguments):
    command = [*COMMAND, *map(str, arguments), "--input", "-", "--scores", "--json"]
    done = subprocess.run(command, input=content, capture_output=True, check=True)
    return [json.loads(line) for line in done.stdout.splitlines()]


def scores(lines):
    return np.array([list(line["scores"].values()) for line in lines if line["type"] == "scores"])


@pytest.fixture(scope="module")
def from_file(tiny_model, scene):
    return foil_json("listen", "--model", tiny_model, "--input", scene.path, "--scores")


def test_a_file_gives_ready_then_one_event_and_its_end(from_file, scene):
    ready, status, event, end = (line for line in from_file if line["type"] != "scores")
    assert ready["type"] == "ready"
    assert status == {"type": "status", "state": "listening", "source": "default"}
    assert (event["type"], event["label"]) == ("event", scene.label)
    assert (end["type"], end["start"]) == ("event_end", event["start"])
    hops = len(scene.samples) / RATE // ready["hop_s"]
    assert scores(from_file).shape == (hops, len(ready["classes"]))


def test_people_get_events_on_standard_output_and_the_rest_on_standard_error(listen, scene):
    done = foil(*listen, "--input", scene.path)
    assert [line.split()[1] for line in done.stdout.splitlines()] == [scene.label] * 2
    assert "Listening" in done.stderr


def test_wav_and_raw_pcm_on_standard_input_equal_the_file(listen, scene, from_file):
    assert piped(scene.path.read_bytes(), *listen) == from_file
    raw = piped(scene.samples.tobytes(), *listen, "--rate", RATE, "--sample-format", "f32le")
    assert raw == from_file


def test_raw_pcm_may_have_any_rate_and_channels_and_a_torn_last_frame(listen, scene, from_file):
    samples = np.rint(soxr.resample(scene.samples, RATE, 44_100).clip(-1, 1) * 32767).astype("<i2")
    lines = piped(samples.repeat(3).tobytes() + b"\0", *listen, "--rate", 44_100, "--channels", 3)
    assert scores(lines).shape == scores(from_file).shape
    assert [line["label"] for line in lines if line["type"] == "event"] == [scene.label]


def test_a_wav_header_wins_over_rate(listen, scene, from_file):
    assert piped(scene.path.read_bytes(), *listen, "--rate", 8000) == from_file
    result = foil(*listen, "--input", scene.path, "--rate", 8000, "--scores", "--json")
    assert list(map(json.loads, result.stdout.splitlines())) == from_file
    assert "has a header" in result.stderr


def test_channel_chooses_one_of_raw_pcm(listen, scene, from_file):
    frames = np.stack([scene.samples[::-1], scene.samples], axis=1)
    form = "--rate", RATE, "--sample-format", "f32le", "--channels", 2
    assert piped(frames.tobytes(), *listen, *form, "--channel", 2) == from_file


@pytest.mark.parametrize(("kind", "noise"), [("ALAW", 0), ("ALAW", 1e-4), ("PCM_16", 0)])
def test_digital_silence_on_standard_input_is_muted_and_a_quiet_room_is_not(kind, noise):
    rng, wav = np.random.default_rng(0), io.BytesIO()
    room = rng.normal(0, 1e-3 if kind == "ALAW" else 5e-5, 8000 * 10)
    samples = np.concatenate([room, rng.normal(0, noise, 8000 * 20).clip(-2e-4, 2e-4), room])
    soundfile.write(wav, samples, 8000, kind, format="WAV")
    wav.seek(0)
    items = pipe_items(read_blocks(wav), on_stall=pytest.fail)
    states = [item.state for item in items if isinstance(item, Status)]
    assert states == ["listening", "muted", "listening"]


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["PCM_16", "IMA_ADPCM"])
def test_standard_input_reports_stalled_and_muted(listen, scene, kind):
    wav = io.BytesIO()
    samples = np.concatenate([scene.samples, np.zeros(8 * RATE)])
    soundfile.write(wav, samples, RATE, kind, format="WAV")
    content = wav.getvalue()
    with Running(*listen, "--input", "-", stdin=subprocess.PIPE) as running:
        running.process.stdin.write(content[: len(content) // 3])
        running.expect("status", state="listening")
        running.expect("status", 10, state="stalled")
        running.process.stdin.write(content[len(content) // 3 :])
        running.process.stdin.close()
        running.finish()
    states = [line["state"] for line in running.of_type("status")]
    assert states[-4:] == ["listening", "stalled", "listening", "muted"]


@pytest.mark.slow
def test_listen_begun_without_a_model_picks_up_the_first_one(tiny_model, mic, tmp_path):
    with Running("listen", "--device", mic.name, cwd=tmp_path, env=mic.env) as running:
        assert running.expect("ready")["model"] != "foil-model"
        shutil.copytree(tiny_model, tmp_path / "foil-model")
        assert running.expect("ready", 15)["model"] == "foil-model"


def test_nan_samples_poison_nothing(listen, scene):
    samples = scene.samples.copy()
    samples[100:400:3], samples[101], samples[102] = np.nan, np.inf, -np.inf
    lines = piped(samples.tobytes(), *listen, "--rate", RATE, "--sample-format", "f32le")
    assert np.isfinite(scores(lines)).all()
    assert [line["label"] for line in lines if line["type"] == "event"] == [scene.label]


def test_the_rules_file_is_obeyed(listen, scene, tmp_path):
    (tmp_path / "rules.toml").write_text(f'ignore = ["{scene.label}"]')
    lines = foil_json(*listen, "--input", scene.path, "--config", tmp_path / "rules.toml")
    assert scene.label not in [line.get("label") for line in lines]


@pytest.mark.parametrize(("raw", "number"), [(True, signal.SIGINT), (False, signal.SIGTERM)])
def test_a_signal_ends_the_open_event_while_standard_input_is_idle(listen, scene, raw, number):
    content = scene.samples.tobytes() if raw else scene.path.read_bytes()
    form = ("--rate", RATE, "--sample-format", "f32le") if raw else ()
    with Running(*listen, "--input", "-", *form, stdin=subprocess.PIPE, bufsize=0) as running:
        running.process.stdin.write(content[: 4 * 4 * RATE])
        running.expect("event")
        time.sleep(0.5)  # for it to use up the audio and wait for more
        running.stop(number)
        assert running.stderr == ""
    assert running.seen[-1]["type"] == "event_end"


def test_a_full_disk_under_the_output_ends_it_with_the_cause(listen, scene):
    with (
        Path("/dev/full").open("w") as full,
        Running(*listen, "--input", scene.path, stdout=full) as running,
    ):
        assert running.process.wait(60) == 1
        assert running.stderr == "Error: [Errno 28] No space left on device\n"


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("--input missing.wav", "missing.wav"),
        ("--input - --input -", "Only one source"),
        ("--device a --device b --name a", "once for each"),
        ("--device a --device b --name c --name C", "same name"),
        ("--web :80", "HOST:PORT"),
        ("--webhook ftp://127.0.0.1", "http://"),
        ("--loud-db nan", "must be a number"),
        ("--rate 16000", "needs --input"),
        ("--input - --channels 2", "needs --rate"),
        ("--input - --rate 5", "sample rate"),
        ("--input ftp://a:hunter2@127.0.0.1/x", "Cannot listen to ftp://127.0.0.1:"),
        ("--mqtt-name porch", "need --mqtt"),
    ],
)
def test_bad_options_name_the_cause(listen, arguments, cause):
    done = foil(*listen, *arguments.split(), ok=False, stdin=subprocess.DEVNULL, timeout=60)
    assert cause in done.stderr


def test_lines_for_people_carry_no_terminal_codes_and_round_the_clock_up():
    assert describe(Event("\x1b[2Jdog\n", 3.0, 0.9)) == r"0:00:03.0  \x1b[2Jdog\n  90%"
    assert clock(3599.97) == "1:00:00.0"
