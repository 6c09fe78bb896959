import os
import ssl
import subprocess

import pytest
from rigs.broker import certificate
from rigs.camera import Camera
from rigs.process import Running
from support import foil, need_program

from foil_edge.appliance.systemd import unit

LOGIN = "viewer:hunter2"
SCHEMES = ["http", "rtsp"]


def url(scheme, camera, login=LOGIN, host="127.0.0.1"):
    return f"{scheme}://{login}@{host}:{camera.port}/key-hunter3?token=hunter4"


@pytest.mark.parametrize(
    "scheme", [pytest.param("http", marks=pytest.mark.slow), pytest.param("rtsp")]
)
def test_a_stream_is_heard_and_reconnected_and_its_secrets_are_never_shown(listen, scene, scheme):
    with (
        Camera(scene.samples, LOGIN) as camera,
        Running(*listen, "--scores", "--input", url(scheme, camera)) as running,
    ):
        assert running.expect("event")["label"] == scene.label
        camera.close()
        assert "127.0.0.1" in running.expect("status", 5, state="no_device")["detail"]
        with Camera(scene.samples, LOGIN, camera.port):
            running.expect("gap")
            running.expect("scores")
            running.stop()
        shown = running.stderr + str(running.seen)
    assert "hunter" not in shown and "viewer" not in shown


@pytest.mark.slow
@pytest.mark.parametrize("scheme", SCHEMES)
def test_a_burst_loses_nothing_and_a_stall_is_survived(listen, scene, scheme):
    with Camera(scene.samples, LOGIN, burst_s=6) as camera:
        environment = {**os.environ, "FOIL_INPUT": url(scheme, camera)}
        with Running(*listen, "--scores", env=environment) as running:
            while running.expect("scores")["time"] < 7:
                pass
            assert not running.of_type("gap")
            camera.stalled = True
            running.expect("status", state="stalled")
            camera.stalled = False
            running.expect("status", state="listening")


@pytest.mark.parametrize("scheme", SCHEMES)
def test_a_wrong_password_is_not_retried_or_shown(listen, scene, scheme):
    with Camera(scene.samples, LOGIN) as camera:
        done = foil(*listen, "--input", url(scheme, camera, "viewer:hunter1"), ok=False, timeout=60)
    assert "refused the user name or password" in done.stderr
    assert "hunter" not in done.stdout + done.stderr
    assert f"\nRestartPreventExitStatus={done.returncode}\n" in unit([])


@pytest.mark.parametrize("scheme", [pytest.param("http", marks=pytest.mark.slow), "rtsp"])
def test_a_pasted_url_may_have_quotes_and_any_sign_in_its_password(listen, scene, scheme):
    login = "viewer:a/b#c?d+e f"
    with (
        Camera(scene.samples, login) as camera,
        Running(*listen, "--input", f' "{url(scheme, camera, login)}"') as running,
    ):
        running.expect("status", 20, state="listening")


@pytest.mark.slow
@pytest.mark.parametrize("quirks", [{"video": True}, {"udp": True}, {"video": True, "udp": True}])
def test_a_camera_may_need_its_video_set_up_or_offer_only_udp(listen, scene, quirks):
    with (
        Camera(scene.samples, LOGIN, **quirks) as camera,
        Running(*listen, "--input", url("rtsp", camera)) as running,
    ):
        assert running.expect("event", 20)["label"] == scene.label
    assert not running.of_type("gap")


@pytest.mark.slow
def test_a_camera_with_wrong_timestamps_is_still_heard(listen, scene):
    with (
        Camera(scene.samples, LOGIN, clock=2) as camera,
        Running(*listen, "--input", url("rtsp", camera)) as running,
    ):
        assert running.expect("event", 20)["label"] == scene.label


@pytest.mark.slow
def test_lost_packets_are_a_gap(listen, scene):
    with (
        Camera(scene.samples, LOGIN, udp=True, dropped=range(75, 100)) as camera,
        Running(*listen, "--input", url("rtsp", camera)) as running,
    ):
        gap = running.expect("gap", 20)
    assert (gap["time"], gap["lost_s"]) == pytest.approx((1.5, 0.5), abs=0.05)


@pytest.mark.slow
@pytest.mark.parametrize("scheme", ["https", "rtsps"])
def test_tls_needs_a_trusted_certificate(listen, scene, scheme, tmp_path):
    tls, (public, key) = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER), certificate(tmp_path)
    tls.load_cert_chain(public, key)
    with Camera(scene.samples, LOGIN, tls=tls) as camera:
        command = *listen, "--input", url(scheme, camera, host="localhost")
        with Running(*command) as running:
            detail = running.expect("status", state="no_device")["detail"]
            assert "self-signed certificate" in detail and "--input-cert" in detail
            assert camera.requests == 0
        with Running(*command, env={**os.environ, "SSL_CERT_FILE": str(public)}) as running:
            running.expect("status", state="listening")


@pytest.mark.slow
@pytest.mark.parametrize(
    ("scheme", "host", "signed"),
    [("rtsps", "127.0.0.1", False), ("rtsps", "localhost", True), ("https", "localhost", False)],
)
def test_one_certificate_can_be_trusted_whatever_its_name(
    listen, scene, tmp_path, scheme, host, signed
):
    other, other_key = certificate(tmp_path)
    public, key = tmp_path / "camera.pem", tmp_path / "camera.key"
    request = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=IPC"
    maker = ("-CA", other, "-CAkey", other_key) if signed else ()
    openssl = need_program("openssl"), *request.split(), *maker, "-out", public, "-keyout", key
    subprocess.run(openssl, check=True, capture_output=True)
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(public, key)
    with Camera(scene.samples, LOGIN, tls=tls) as camera:
        command = *listen, "--input", url(scheme, camera, host=host), "--input-cert"
        with Running(*command, other) as running:
            assert "certificate" in running.expect("status", state="no_device")["detail"]
            assert camera.requests == 0
        with Running(*command, public) as running:
            running.expect("status", 20, state="listening")
