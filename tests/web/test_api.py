"""The API and its guards, on a server of the test's own."""

import io
import json
import socket
import stat
import subprocess
import time

import numpy as np
import pytest
import soundfile
from hypothesis import given
from hypothesis import strategies as st
from rigs.page import Served
from rigs.process import wait_until
from support import COMMAND

from foil_edge import demo
from foil_edge.audio.frontend import RATE
from foil_edge.web.recent import RecentAudio
from foil_edge.web.store import Store

BEEP = demo.clip("beep", "1-studio", np.random.default_rng(1), 8).astype(np.float32)
AUDIO = "/api/audio?source=default&start=0&end=2"
CHANGE = {"label": "beep", "sensitivity": 0.9}


def serve(model, folder, *more):
    """It has heard a beep, and waits for more."""
    form = "--input", "-", "--rate", RATE, "--sample-format", "f32le"
    options = {"cwd": folder, "stdin": subprocess.PIPE, "bufsize": 0}
    served = Served("listen", "--model", model, *form, *more, **options)
    served.process.stdin.write(BEEP.tobytes())
    served.expect("event_end")
    return served


@pytest.fixture(scope="module")
def served(tiny_model, tmp_path_factory):
    with serve(tiny_model, tmp_path_factory.mktemp("open")) as served:
        yield served


def test_an_event_is_listed_and_counted_and_its_audio_is_what_was_heard(served):
    (event,) = wait_until(lambda: [e for e in served.api("events")["events"] if e["end"]])
    assert (event["label"], event["source"], event["has_audio"]) == ("beep", "default", True)
    assert sum(served.api("hours")["counts"]["beep"]) == 1
    assert served.api("events", label="bell")["events"] == []
    samples, rate = soundfile.read(io.BytesIO(served.request(AUDIO)[1]))
    np.testing.assert_allclose(samples, BEEP[: 2 * rate], atol=1 / 32768)
    assert served.request(f"/api/audio?event={event['id']}")[0] == 200


@pytest.mark.parametrize(
    "headers",
    [
        {"Host": "other.example"},
        {"Host": "127.0.0.1.other.example"},
        {"Host": "other.example", "Origin": "http://other.example"},
        {"Host": ""},
        {"Origin": "http://other.example"},
        {"Origin": "http://127.0.0.1:1"},
        {"Origin": "null"},
        {"Sec-Fetch-Site": "cross-site"},
        {"Sec-Fetch-Site": "same-site"},
    ],
)
def test_a_foreign_host_or_origin_gets_no_audio_and_changes_nothing(served, headers):
    for path, body in (AUDIO, None), ("/api/live", None), ("/api/sensitivity", CHANGE):
        status, content = served.request(path, body, **headers)
        assert (status, list(json.loads(content))) == (403, ["error"])
    assert {each["sensitivity"] for each in served.api("classes")["classes"]} == {None}


@pytest.mark.parametrize(
    ("path", "body", "status"),
    [
        ("/../server.py", None, 404),
        ("/api/undo", None, 404),
        ("/api/undo", {}, 409),
        ("/api/audio?source=default&start=0&end=999", None, 400),
        ("/api/audio?source=default&start=nan&end=1", None, 400),
        ("/api/audio?source=default&start=900&end=901", None, 410),
        ("/api/audio?event=999", None, 404),
        ("/api/live?since=x", None, 400),
        ("/api/sensitivity", {"label": "nothing", "sensitivity": 1}, 400),
        ("/api/teach", {"label": "a\0", "spans": [{"event": 1}]}, 400),
        ("/api/teach", {"label": "a" * 20_000, "spans": []}, 413),
    ],
)
def test_bad_requests_are_refused(served, path, body, status):
    assert served.request(path, body)[0] == status
    assert "Traceback" not in served.stderr


def test_a_form_cannot_post(served):
    assert served.request("/api/sensitivity", CHANGE, **{"Content-Type": "text/plain"})[0] == 415


def test_clients_that_stop_reading_or_writing_delay_nobody(served):
    request = f"GET {AUDIO} HTTP/1.1\r\nHost: localhost\r\n\r\n".encode()
    stuck = [socket.create_connection(("127.0.0.1", served.port)) for _ in range(16)]
    for client, content in zip(stuck, [request, request[:20]] * 8, strict=True):
        client.sendall(content)
    served.process.stdin.write(np.zeros(4 * RATE, np.float32).tobytes())
    wait_until(lambda: served.api("live")["sources"][0]["time"] > 11)
    for client in stuck:
        client.close()


def test_a_token_guards_all_and_events_and_sensitivity_outlast_a_restart(tiny_model, tmp_path):
    with serve(tiny_model, tmp_path, "--web-host", "pi.example") as served:
        file = tmp_path / "foil-web" / "token"
        token = file.read_text().strip()
        assert stat.S_IMODE(file.stat().st_mode) == 0o600
        for wrong in {}, {"Authorization": "Bearer "}, {"Authorization": f"Bearer {token}é"}:
            assert served.request(AUDIO, **wrong)[0] == 401
            assert served.request("/api/sensitivity", CHANGE | {"label": "bell"}, **wrong)[0] == 401
        login = {"Authorization": f"Bearer {token}"}
        assert served.request(AUDIO, Host="other.example", **login)[0] == 403
        assert served.request("/api/sensitivity", CHANGE, Host="pi.example", **login)[0] == 200
        served.stop()
        assert token not in served.stderr + str(served.seen)
    assert not list(tmp_path.rglob("*.wav"))
    with serve(tiny_model, tmp_path) as served:
        scores = served.api("live")["sources"][0]["scores"]
        assert [score["label"] for score in scores if score["threshold"] < 0.1] == ["beep"]
        assert served.api("events")["events"][-1]["has_audio"] is False
        assert served.request("/api/audio?event=1")[0] == 410


def test_listening_without_the_page_imports_none_of_it(tiny_model, demo_data):
    arguments = "listen", "--model", tiny_model, "--input", demo_data.parent / "stream.wav"
    command = [COMMAND[0], "-X", "importtime", *COMMAND[1:], *arguments]
    imported = subprocess.run(command, capture_output=True, text=True, check=True).stderr
    assert "foil_edge.appliance.loop" in imported
    assert not [name for name in ("foil_edge.web", "waitress", "sqlite3") if name in imported]


def test_only_the_newest_events_are_kept(tmp_path):
    store = Store(tmp_path / "events.sqlite", most_events=3)
    same = {"at": time.time(), "session": 1, "source": "a", "label": "b", "score": 1, "clip": None}
    for start in range(5):
        for end in None, start + 1:
            store.add_event(same | {"start": start, "end": end})
    wait_until(lambda: store.revision == 10)
    assert [row["end"] for row in store.read("SELECT * FROM events")] == [3, 4, 5]


@given(
    st.lists(st.tuples(st.booleans(), st.integers(0, 80))), st.integers(0, 99), st.integers(0, 99)
)
def test_the_ring_equals_the_end_of_the_whole_recording(steps, back, length):
    ring, whole = RecentAudio(kept_s=50 / RATE), np.empty(0)
    for is_gap, count in steps:
        samples = (len(whole) + np.arange(count)) * (not is_gap) / 32768
        whole = np.concatenate([whole, samples])
        ring.skip_to(len(whole)) if is_gap else ring.append(samples)
    first = max(0, len(whole) - back)
    expected = whole[max(first, len(whole) - 50) : first + length]
    assert np.array_equal(ring.read(first, first + length), expected)
