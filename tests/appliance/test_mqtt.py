import json
import re
import signal
import socket
import subprocess

import numpy as np
import pytest
from rigs.broker import Broker
from rigs.process import Running, wait_until
from support import foil

from foil_edge.appliance.messages import Ready
from foil_edge.appliance.mqtt import Mqtt, parse_broker
from foil_edge.audio.frontend import RATE
from foil_edge.errors import FoilError
from foil_edge.runtime.messages import Event

ROOT = "foil-edge/porch"
# All that Home Assistant accepts.
DISCOVERY_TOPIC = re.compile(r"homeassistant/\w+/[a-zA-Z0-9_-]+/[a-zA-Z0-9_-]+/config")


@pytest.fixture
def broker(tmp_path):
    broker = Broker(tmp_path)
    yield broker
    broker.stop()


def to(port):
    return "--mqtt", f"mqtt://127.0.0.1:{port}", "--mqtt-name", "porch"


def becomes(topics, topic, payload):
    return wait_until(lambda: topics.get(topic, [])[-1:] == [payload])


def sound_sensors(topics):
    return {
        config["name"]: config
        for topic, payloads in list(topics.items())
        if topic.startswith("homeassistant/binary_sensor/") and payloads[-1]
        for config in [json.loads(payloads[-1])]
    }


def test_events_state_and_availability_reach_the_topics_that_discovery_names(
    listen, mic, scene, broker
):
    broker.start()
    topics = broker.watch()
    with Running(*listen, "--device", mic.name, *to(broker.port), env=mic.env) as running:
        classes = running.expect("ready")["classes"]
        event = running.expect("event")
        (published,) = wait_until(lambda: topics.get(f"{ROOT}/events"))
        assert json.loads(published).items() > event.items()
        assert list(sound_sensors(topics)) == classes
        sensor = sound_sensors(topics)[scene.label]
        becomes(topics, sensor["state_topic"], "ON")
        connected, status = (each["topic"] for each in sensor["availability"])
        assert topics[connected] == ["online"]
        assert json.loads(topics[status][-1])["state"] == "listening"
        running.stop()
    late = broker.watch()
    becomes(late, connected, "offline")
    becomes(late, sensor["state_topic"], "OFF")
    assert json.loads(topics[f"{ROOT}/events"][-1])["type"] == "event_end"


@pytest.mark.slow
def test_a_broker_may_start_late_and_restart_and_it_notices_a_killed_device(
    listen, mic, scene, broker
):
    with Running(*listen, "--device", mic.name, *to(broker.port), env=mic.env) as running:
        running.expect("event")
        assert running.stderr.count("MQTT: no connection") == 1
        for _ in range(2):
            broker.stop()
            broker.start()
            topics = broker.watch()
            becomes(topics, f"{ROOT}/availability", "online")
            wait_until(lambda: scene.label in sound_sensors(topics))  # noqa: B023
        running.process.kill()
        becomes(topics, f"{ROOT}/availability", "offline")


def test_a_broker_that_never_answers_delays_neither_listening_nor_the_end(listen, mic):
    with socket.create_server(("127.0.0.1", 0)) as mute:
        arguments = "--device", mic.name, "--scores", *to(mute.getsockname()[1])
        with Running(*listen, *arguments, env=mic.env) as running:
            running.expect("ready")
            running.expect("scores", 5)
            running.stop()


def announce(broker, *classes):
    output = Mqtt(f"mqtt://127.0.0.1:{broker.port}", "porch", None, None, ["mic"])
    output.send("mic", Ready("model", classes, 0.32, 4.0, "litert", 1, classes))
    return output


def test_each_of_several_sources_is_a_device_with_its_own_topics_and_level(
    listen, scene, broker, tmp_path
):
    broker.start()
    topics = broker.watch()
    old = announce(broker, "old")
    wait_until(lambda: sound_sensors(topics))
    old.close()
    square = np.tile(np.float32([0.1, -0.1]), 11 * RATE // 2)  # -20 dBFS
    scene.samples.tofile(tmp_path / "hall.raw")
    sources = "--input", "-", "--input", tmp_path / "hall.raw", "--name", "a/#", "--name", "hall"
    form = "--rate", RATE, "--sample-format", "f32le"
    with Running(*listen, *sources, *form, *to(broker.port), stdin=subprocess.PIPE) as running:
        running.process.stdin.write(square.tobytes())
        classes = running.expect("ready")["event_classes"]

        def configs():
            found = (payloads[-1] for t, payloads in list(topics.items()) if t.endswith("/config"))
            return list(map(json.loads, filter(None, found)))

        wait_until(lambda: len(configs()) == 2 * (len(classes) + 2) and "old" not in str(configs()))
        assert len({str(config["device"]["identifiers"]) for config in configs()}) == 2
        named = {(config["device"]["name"], config["name"]): config for config in configs()}
        becomes(topics, named["porch a/#", "Sound level"]["state_topic"], "-20.0")
        event = json.loads(wait_until(lambda: topics.get(f"{ROOT}/sources/hall/events"))[0])
        assert (event["source"], event["label"]) == ("hall", scene.label)
        assert all(DISCOVERY_TOPIC.fullmatch(t) for t in list(topics) if not t.startswith(ROOT))


def test_events_wait_for_the_broker(broker):
    broker.start()
    topics = broker.watch()
    broker.process.send_signal(signal.SIGSTOP)
    output = announce(broker, "dog")
    for start in range(50):
        output.send("mic", Event("dog", start, 1.0))
    broker.process.send_signal(signal.SIGCONT)
    wait_until(lambda: len(topics.get(f"{ROOT}/events", [])) == 50)
    output.close()
    assert [json.loads(each)["start"] for each in topics[f"{ROOT}/events"]] == list(range(50))


def test_any_class_names_give_valid_distinct_sensors_and_old_ones_are_removed(broker):
    broker.start()
    topics = broker.watch()
    for classes in ("old", "a/b"), ("a/b", "a+b", "a_b", "#", "犬", "猫", "{{ x }}", "status"):
        output = announce(broker, *classes)
        wait_until(lambda: set(sound_sensors(topics)) == set(classes))  # noqa: B023
        output.close()
    for field in "state_topic", "unique_id":
        assert len({sensor[field] for sensor in sound_sensors(topics).values()}) == len(classes)
    assert all(DISCOVERY_TOPIC.fullmatch(t) for t in list(topics) if not t.startswith(ROOT))


@pytest.mark.slow
@pytest.mark.parametrize("case", ["variable", "file", "wrong password", "untrusted"])
def test_tls_and_the_password(listen, mic, broker, tmp_path, case):
    broker.start()
    topics = broker.watch()
    arguments = ["--mqtt", f"mqtts://pi@localhost:{broker.tls_port}", "--mqtt-name", "porch"]
    password = {"wrong password": "wrong horse", "file": ""}.get(case, broker.password)
    if case != "untrusted":
        arguments += ["--mqtt-ca", broker.ca]
    if case == "file":
        (tmp_path / "secret").write_text(broker.password + "\n")
        arguments += ["--mqtt-password-file", tmp_path / "secret"]
    environment = {**mic.env, "FOIL_MQTT_PASSWORD": password}
    with Running(*listen, "--device", mic.name, *arguments, env=environment) as running:
        if cause := {"wrong password": "Not authorized", "untrusted": "certificate"}.get(case):
            wait_until(lambda: cause in running.stderr)
            assert not topics
        else:
            becomes(topics, f"{ROOT}/availability", "online")
        running.expect("status", state="listening")
        running.stop()
        assert "horse" not in running.stderr


@pytest.mark.parametrize(
    "url", ["host", "http://host:80", "mqtt://", "mqtt://host:x", "mqtt://a..b", "mqtt://a:1/b@c"]
)
def test_a_bad_url_is_refused(url):
    with pytest.raises(FoilError, match="--mqtt must be"):
        parse_broker(url)


def test_a_password_in_the_url_is_refused_and_not_shown(listen):
    done = foil(*listen, "--mqtt", "mqtt://pi:hunter2@127.0.0.1", ok=False, timeout=60)
    assert "FOIL_MQTT_PASSWORD" in done.stderr
    assert "hunter2" not in done.stderr
