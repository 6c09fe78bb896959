"""`listen` and `devices` through real PortAudio, with every fault that the rig can make."""

import os
import signal
import time
from contextlib import contextmanager
from itertools import islice
from pathlib import Path

import numpy as np
import pytest
from rigs.microphone import VirtualMic
from rigs.process import PATIENCE_S, Running, alive, children, wait_until
from support import foil, foil_json

from foil_edge.appliance import live
from foil_edge.appliance.sources import Source
from foil_edge.audio.decode import read_audio
from foil_edge.audio.microphone import Microphone, choose
from foil_edge.errors import FoilError

DEADLINE_S = 5


@pytest.fixture
def start(listen, mic):
    return lambda *more, **options: Running(
        *listen, "--device", mic.name, "--scores", *more, env=mic.env, **options
    )


def states(running):
    return [line["state"] for line in running.of_type("status")]


def test_devices_lists_the_microphone(mic):
    (found,) = [line for line in foil_json("devices", env=mic.env) if line["name"] == "usbmic"]
    assert (found["rate"], found["channels"]) == (48_000, 2)
    assert "usbmic  48000 Hz" in foil("devices", env=mic.env).stdout


def test_a_microphone_is_chosen_by_number_or_name_and_never_by_guess():
    names = ["USB mic", "USB mic 2", "Webcam (hw:1,0)"]
    present = [Microphone(n, name, 48_000, 1, n == 1) for n, name in enumerate(names)]
    chosen = [choose(wanted, present) for wanted in ("", "2", "USB mic", "webcam", "array")]
    assert chosen == [present[1], present[2], present[0], present[2], None]
    with pytest.raises(FoilError, match="several microphones: 'USB mic', 'USB mic 2'"):
        choose("usb", present)


def test_an_absent_default_is_not_taken_for_sysdefault():
    assert choose("default", [Microphone(0, "sysdefault", 48_000, 2, True)]) is None


def test_a_small_driver_buffer_gives_scores(listen, scene, tmp_path):
    mic = VirtualMic(tmp_path, scene.samples, buffer_frames=4096)
    with Running(*listen, "--device", mic.name, "--scores", env=mic.env) as running:
        for _ in range(3):
            running.expect("scores", 20)


def test_record_takes_one_channel_of_a_microphone(tmp_path):
    mic = VirtualMic(tmp_path / "mic", np.full((32_000, 2), [0.1, 0.4]))
    command = "record", tmp_path, "hum", "--device", mic.name, "--seconds", 0.3, "--channel"
    (line,) = foil_json(*command, 2, env=mic.env, timeout=60)
    assert np.median(read_audio(Path(line["file"]))) == pytest.approx(0.4, abs=0.001)
    assert "has only 2" in foil(*command, 3, ok=False, env=mic.env, timeout=60).stderr


def test_missing_portaudio_says_what_to_install(listen, tmp_path, monkeypatch):
    (tmp_path / "sounddevice.py").write_text("raise OSError('PortAudio library not found')")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path), prepend=os.pathsep)
    for command in (["devices"], listen):
        done = foil(*command, ok=False, timeout=60)
        assert "apt install libportaudio2" in done.stderr


def test_a_microphone_with_a_dead_channel_hears_the_sound_until_it_is_unplugged(
    listen, scene, tmp_path
):
    mic = VirtualMic(tmp_path, np.stack([0 * scene.samples, scene.samples], axis=1))
    with Running(*listen, "--device", "usb", env=mic.env) as running:
        assert running.expect("event")["label"] == scene.label
        mic.unplug()
        running.expect("status", DEADLINE_S, state="no_device")
        running.expect("event_end", DEADLINE_S, label=scene.label)
        running.stop(signal.SIGINT)
    assert running.seen[0]["type"] == "ready"


@pytest.mark.slow
@pytest.mark.parametrize(("fault", "state"), [("unplug", "no_device"), ("stall", "stalled")])
def test_a_fault_is_reported_and_survived_and_its_time_is_counted(start, mic, fault, state):
    with start() as running:
        before, began = running.expect("scores"), time.monotonic()
        getattr(mic, fault)()
        running.expect("status", DEADLINE_S, state=state)
        time.sleep(5)  # several retries
        mic.restore()
        after, elapsed_s = running.expect("scores", DEADLINE_S), time.monotonic() - began
        running.stop()
        assert len(running.stderr.splitlines()) <= 2
    assert states(running)[-3:] == ["listening", state, "listening"]
    assert sum(gap["lost_s"] for gap in running.of_type("gap")) > 5
    assert after["time"] - before["time"] == pytest.approx(elapsed_s, abs=1)


@pytest.mark.slow
def test_muting_is_reported(start, mic):
    with start() as running:
        running.expect("scores")
        mic.mute()
        running.expect("status", DEADLINE_S, state="muted")
        mic.restore()
        running.expect("status", DEADLINE_S, state="listening")
        running.expect("scores", DEADLINE_S)


def test_a_microphone_that_is_absent_at_boot_is_waited_for(start, mic):
    mic.unplug()
    with start() as running:
        running.expect("ready")
        running.expect("status", DEADLINE_S, state="no_device")
        mic.restore()
        assert running.expect("scores", DEADLINE_S)["time"] < 1


@pytest.mark.slow
def test_a_wrong_name_lists_the_microphones_once_and_waits(listen, mic):
    with Running(*listen, "--device", "array", env=mic.env) as running:
        running.expect("status", state="no_device")
        time.sleep(5)
        running.stop()
        assert running.stderr.count("'usbmic'") == 1
    assert states(running)[-1] == "no_device"


@pytest.mark.slow
@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGSTOP])
def test_a_dead_or_frozen_capture_process_is_reported_and_replaced(start, number):
    with start() as running:
        running.expect("scores")
        (child,) = children(running.pid)
        os.kill(child, number)
        assert running.expect("status", DEADLINE_S)["state"] in ("no_device", "stalled")
        running.expect("status", DEADLINE_S, state="listening")
        assert not alive(child)


def test_killing_listen_leaves_no_child_even_on_a_stalled_microphone(start, mic):
    with start() as running:
        running.expect("scores")
        mic.stall()
        (child,) = children(running.pid)
    wait_until(lambda: not alive(child), DEADLINE_S)


@pytest.mark.slow
@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT])
@pytest.mark.parametrize(
    ("fault", "state"), [("unplug", "no_device"), ("stall", "stalled"), ("mute", "muted")]
)
def test_a_signal_ends_it_in_every_state(start, mic, fault, state, number):
    getattr(mic, fault)()
    with start() as running:
        running.expect("status", state=state)
        if state == "stalled":
            wait_until(lambda: children(running.pid))
        running.stop(number)


@contextmanager
def blocked_output(start):
    """A run whose output pipe has filled up, and the end that would drain it."""
    reader, writer = os.pipe()
    with start(stdout=writer) as running:
        wait_until(lambda: children(running.pid))
        # Opened afresh, so that only this end is non-blocking.
        with open(f"/proc/self/fd/{writer}", "wb", 0) as filler:  # noqa: PTH123
            os.set_blocking(filler.fileno(), False)
            while filler.write(b"\n"):
                pass
        os.close(writer)
        with os.fdopen(reader, "rb") as pipe:
            yield running, pipe
            running.process.kill()


@pytest.mark.slow
def test_a_loop_that_falls_behind_drops_audio_says_so_and_catches_up(start):
    with blocked_output(start) as (running, pipe):
        began = time.monotonic()
        time.sleep(8)
        running.follow(pipe)
        running.expect("status", state="behind")
        assert running.expect("gap")["lost_s"] > 2
        running.expect("status", state="listening")
        assert running.expect("scores")["time"] == pytest.approx(time.monotonic() - began, abs=3)


@pytest.mark.slow
def test_a_signal_ends_it_while_its_output_is_blocked(start):
    with blocked_output(start) as (running, _):
        time.sleep(2)
        running.stop()


@pytest.mark.slow
def test_audio_lost_while_the_whole_process_was_held_up_is_reported(start):
    with start() as running:
        running.expect("scores")
        running.process.send_signal(signal.SIGSTOP)
        time.sleep(5)
        running.process.send_signal(signal.SIGCONT)
        running.expect("status", state="behind")
        assert running.expect("gap")["lost_s"] > 2
        running.expect("scores")


def test_a_closed_pipe_ends_it_quietly(start):
    reader, writer = os.pipe()
    with start(stdout=writer) as running:
        os.close(writer)
        (child,) = wait_until(lambda: children(running.pid))
        os.close(reader)
        running.process.wait(PATIENCE_S)
        assert running.stderr == ""
        assert not alive(child)


def test_the_loop_ends_with_the_thread_that_feeds_it(mic, monkeypatch):
    monkeypatch.setenv("HOME", mic.env["HOME"])
    monkeypatch.setattr(live.Converter, "push", lambda *_: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        list(islice(Source(device=mic.name).items(), PATIENCE_S))
