"""The webhook, loud sounds, and clips without speech."""

import json
import os
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import numpy as np
import pytest
from rigs.process import wait_until
from support import foil, foil_json, public_data

from foil_edge.appliance import webhook
from foil_edge.appliance.loudness import LOUD_LABEL, LoudnessListener
from foil_edge.audio.decode import read_audio
from foil_edge.audio.frontend import RATE
from foil_edge.audio.wav import write_wav
from foil_edge.runtime.messages import Event, EventEnd
from foil_edge.runtime.model import Model
from foil_edge.runtime.rules import Rules


@pytest.fixture
def receiver():
    """Notes each POST in `posts`, and answers with `statuses` and then with 200."""

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            server.posts.append((self.path, self.headers["Authorization"], body))
            self.send_response_only(server.statuses.pop(0) if server.statuses else 200)
            self.end_headers()

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.posts, server.statuses = [], []
        server.url = f"http://pi:hunter2@127.0.0.1:{server.server_port}/hook?key=hunter2"
        threading.Thread(target=server.serve_forever, args=[0.02], daemon=True).start()
        yield server
        server.shutdown()


def test_an_event_is_posted_once_within_the_cooldown(listen, scene, receiver, tmp_path):
    write_wav(tmp_path / "thrice.wav", np.tile(scene.samples, 3))
    cooldown = "--webhook-cooldown", 1.5 * len(scene.samples) / RATE
    environment = os.environ | {"FOIL_WEBHOOK": receiver.url}
    lines = foil_json(*listen, "--input", tmp_path / "thrice.wav", *cooldown, env=environment)
    first, _, third = (line for line in lines if line["type"] == "event")
    for (path, login, body), event in zip(receiver.posts, (first, third), strict=True):
        assert (path, login) == ("/hook?key=hunter2", "Basic cGk6aHVudGVyMg==")
        assert body.items() > event.items()


def test_a_failed_post_is_tried_again_and_reported_once(receiver, monkeypatch, capsys):
    monkeypatch.setattr(webhook, "RETRY_AFTER_S", (0, 0, 0))
    receiver.statuses = [503, 503, 404]
    hook = webhook.Webhook(receiver.url)
    for body in b"1", b"2":
        hook.post(body)
    wait_until(lambda: len(receiver.posts) == 4)
    hook.close()
    assert [body for *_, body in receiver.posts] == [1, 1, 1, 2]
    said = capsys.readouterr().err
    assert said.count("Webhook") == 1 and "hunter2" not in said


@pytest.mark.parametrize("pieces", [1, 37])
def test_a_loud_sound_raises_an_event_only_if_no_class_does(tiny_model, scene, pieces):
    def heard(loud_db, **rules):
        listener = LoudnessListener(loud_db, Model(tiny_model), Rules(**rules))
        messages = [
            m for part in np.array_split(scene.samples, pieces) for m in listener.push(part)
        ]
        return [m for m in messages + listener.finish() if m.label == LOUD_LABEL]

    tenths = scene.samples[: len(scene.samples) // 3200 * 3200].reshape(-1, 3200)
    loud = np.flatnonzero(tenths.std(axis=1) > 0.01)
    start, end = loud[0] / 10, (loud[-1] + 1) / 10
    expected = [Event(LOUD_LABEL, start, 1.0), EventEnd(LOUD_LABEL, start, end, 1.0)]
    assert heard(-40, threshold=1.0) == expected
    assert heard(-40) == heard(-3, threshold=1.0) == []


def test_keeping_speech_out_needs_the_base(listen, scene, tmp_path):
    arguments = "--input", scene.path, "--save-clips", tmp_path, "--no-speech-clips"
    assert "foil-edge pull" in foil(*listen, *arguments, ok=False).stderr


@pytest.mark.slow
def test_a_clip_with_speech_in_it_is_not_saved(base_home, scene, tmp_path):
    speech = read_audio(public_data("cases/synthetic_speech.flac"))[: 4 * RATE]
    write_wav(tmp_path / "both.wav", np.concatenate([scene.samples, speech, scene.samples[:RATE]]))
    (tmp_path / "rules.toml").write_text('only = ["Dog"]\nloud_db = -40')
    arguments = "--input", "both.wav", "--config", "rules.toml", "--save-clips", "clips"
    options = {"cwd": tmp_path, "env": os.environ | {"FOIL_HOME": str(base_home)}}
    lines = foil_json("listen", *arguments, "--no-speech-clips", **options)
    clips = [line["clip"] for line in lines if line["type"] == "event"]
    assert list(map(os.path.exists, clips)) == [True, False]
