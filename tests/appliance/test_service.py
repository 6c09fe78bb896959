import os
import re
import socket
import subprocess

import pytest
from rigs.microphone import VirtualMic
from rigs.process import PATIENCE_S, Running
from support import foil, here, need_program


def test_systemd_accepts_the_unit_and_reads_every_argument_as_it_was_given(tmp_path):
    folder = tmp_path / "100% of $HOME \\"
    folder.mkdir()
    arguments = "--device", 'USB "mic" 50%n $USER \\', "--mqtt-name", ";", "--mqtt", "mqtt://hub"
    unit = tmp_path / "foil-edge.service"
    unit.write_text(foil("service", *arguments, cwd=folder).stdout)
    verify = [need_program("systemd-analyze"), "verify", unit]
    done = subprocess.run(verify, capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")

    debug = {**os.environ, "SYSTEMD_LOG_LEVEL": "debug"}
    understood = subprocess.run(verify, capture_output=True, text=True, env=debug).stdout
    assert f"WorkingDirectory: {folder}\n" in understood
    # systemd quotes these as for a shell, and halves the dollars only when it starts the service.
    words = r'listen --device "USB \"mic\" 50%n \$\$USER \\" --mqtt-name ";" --mqtt mqtt://hub'
    assert words in understood
    for setting in "Type: notify", "Restart: always", "WatchdogSec: 1min":
        assert setting in understood


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["--loud"], "No such option"),
        (["--input", "a.wav"], "microphone or a stream"),
        (["--input", "rtsp://a:hunter2@camera"], "FOIL_INPUT"),
        (["--input", "rtsp://camera/user=a&password=hunter2"], "FOIL_INPUT"),
        (["--input=rtsps://camera:7441/hunter2"], "FOIL_INPUT"),
        (["--input", "a:hunter2@camera"], "microphone or a stream"),
        (["--device", "rtsp://a:hunter2@camera"], "with --input"),
        (["rtsp://a:hunter2@camera"], "extra argument"),
        (["--device", "usb", "--input-cert", __file__], "one certificate"),
        (["--mqtt", "mqtt://a:hunter2@hub"], "FOIL_MQTT_PASSWORD"),
        (["--input", "rtsp://a:hunter2@camera", "--input", "rtsp://door"], "FOIL_INPUT"),
        (["--webhook", "https://hub/api/webhook/hunter2"], "FOIL_WEBHOOK"),
        (["--device", "a\nUser=root"], "cannot hold"),
    ],
)
def test_a_unit_that_would_fail_or_show_a_secret_is_refused(arguments, cause):
    done = here("service", *arguments, ok=False)
    assert cause in done.stderr
    assert "hunter2" not in done.stdout + done.stderr


def test_a_unit_holds_only_the_options_that_take_effect():
    url = "rtsp://camera:554/Streaming/Channels/101"
    given = "--mqtt", "mqtt://a:hunter2@hub", "--mqtt", "mqtt://hub", "--input", url, "--no-view"
    assert f" listen --input {url} --mqtt mqtt://hub --no-view\n" in here("service", *given).stdout


def test_a_unit_keeps_the_sources_in_their_order_and_holds_no_token():
    given = "--input rtsp://camera --device usb --input rtsp://door --name a --name b --name c"
    given += " --web 0.0.0.0:8080"
    assert f" listen {given}\n" in here("service", *given.split()).stdout


@pytest.mark.slow
def test_a_unit_waits_for_the_desktops_sound_server_and_takes_no_other_microphone(
    listen, mic, scene, tmp_path
):
    server = VirtualMic(tmp_path / "server", scene.samples)
    server.serve_as(mic, "default", "pipewire")
    (settings,) = re.findall("^Environment=(.*)", foil("service", env=mic.env).stdout, re.M)
    environment = dict(setting.split("=") for setting in settings.split())
    assert environment["XDG_RUNTIME_DIR"] == f"/run/user/{os.getuid()}"
    server.unplug()
    with Running(*listen, env={**mic.env, **environment, "XDG_RUNTIME_DIR": tmp_path}) as running:
        assert (
            "'pipewire' cannot be reached" in running.expect("status", state="no_device")["detail"]
        )
        server.restore()
        running.expect("status", state="listening")


@pytest.mark.parametrize("abstract", [False, pytest.param(True, marks=pytest.mark.slow)])
def test_the_watchdog_is_fed_while_waiting_for_a_microphone(listen, mic, tmp_path, abstract):
    mic.unplug()
    path = str(tmp_path / "n")
    environment = {**mic.env, "NOTIFY_SOCKET": "@" * abstract + path}
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as manager:
        manager.bind("\0" * abstract + path)
        manager.settimeout(PATIENCE_S)
        with Running(*listen, "--device", mic.name, env=environment):
            received = [manager.recv(4096).decode() for _ in range(5)]
    assert received[0] == "READY=1"
    assert any(text.startswith("STATUS=Waiting") for text in received)
    assert received.count("WATCHDOG=1") >= 2
