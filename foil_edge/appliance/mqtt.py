"""Events and status to an MQTT broker. All network waits are in paho's thread."""

import os
import sys
import threading
from collections import deque
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import unquote, urlsplit

import msgspec
from paho.mqtt.client import Client, MQTTMessage
from paho.mqtt.enums import CallbackAPIVersion
from paho.mqtt.reasoncodes import ReasonCode

from foil_edge.appliance.loop import Output
from foil_edge.appliance.loudness import decibels
from foil_edge.appliance.messages import Gap, OutputMessage, Ready, Status, encode, utc_now
from foil_edge.appliance.topics import Topics
from foil_edge.audio.frontend import RATE, Floats
from foil_edge.console import say
from foil_edge.errors import FoilError
from foil_edge.runtime.messages import Event, EventEnd

PASSWORD_VARIABLE = "FOIL_MQTT_PASSWORD"
HELD_MESSAGES = 1000
LEVEL_EVERY_S = 10
_PORTS = {"mqtt": 1883, "mqtts": 8883}
_KEEPALIVE_S, _LONGEST_RETRY_S, _FAREWELL_S = 30, 30, 0.5


class Broker(NamedTuple):
    host: str
    port: int
    user: str | None
    tls: bool


def parse_broker(url: str) -> Broker:
    try:
        parts = urlsplit(url)
        port, host = parts.port or _PORTS[parts.scheme], parts.hostname or ""
        valid = parts.scheme in _PORTS and host.encode("idna") and parts.path in ("", "/")
    except (KeyError, ValueError):
        valid = False
    if not valid or parts.query or parts.fragment:
        raise FoilError("--mqtt must be mqtt://[USER@]HOST[:PORT], or mqtts://... for TLS.")
    if parts.password is not None:
        raise FoilError(
            "Other users can read a command line, so give the broker's password in"
            f" {PASSWORD_VARIABLE} or --mqtt-password-file."
        )
    return Broker(host, port, parts.username and unquote(parts.username), parts.scheme == "mqtts")


def _client(broker: Broker, client_id: str, password_file: Path | None, ca: Path | None) -> Client:
    client = Client(CallbackAPIVersion.VERSION2, client_id)
    if password_file and not broker.user:
        raise FoilError("A password needs a user: --mqtt mqtt://USER@HOST")
    if ca and not broker.tls:
        raise FoilError("--mqtt-ca is for TLS, which needs mqtts:// in --mqtt.")
    if broker.user:
        password = os.environ.get(PASSWORD_VARIABLE)
        if password_file:
            try:
                password = password_file.read_text("utf-8").rstrip("\r\n")
            except UnicodeError:
                raise FoilError(f"{password_file} is not UTF-8 text.") from None
        client.username_pw_set(broker.user, password)
    if broker.tls:
        try:
            client.tls_set(str(ca) if ca else None)
        except OSError as error:
            raise FoilError(f"{ca} holds no usable certificate: {error}") from None
    client.max_queued_messages_set(2 * HELD_MESSAGES)
    client.reconnect_delay_set(max_delay=_LONGEST_RETRY_S)
    return client


class Mqtt:
    """State is kept here and published again on each connection; events wait for one."""

    def __init__(
        self,
        url: str,
        name: str,
        password_file: Path | None,
        ca: Path | None,
        sources: Sequence[str],
    ) -> None:
        self._broker, self._topics = parse_broker(url), Topics(name)
        self._topics_of = {s: Topics(name, s if len(sources) > 1 else None) for s in sources}
        self._lock = threading.Lock()
        self._connected = threading.Event()
        self._retained: dict[str, dict[str, bytes]] = {}  # by source, then topic
        self._held: deque[tuple[str, bytes]] = deque(maxlen=HELD_MESSAGES)
        self._trouble: str | None = None
        self._started = False
        self._client = _client(self._broker, self._topics.node, password_file, ca)
        self._client.will_set(self._topics.availability, "offline", qos=1, retain=True)
        self._client.on_connect = self._on_connect
        self._client.on_connect_fail = lambda *_: self._complain(str(sys.exception()))
        self._client.on_disconnect = self._on_disconnect
        self._client.on_message = self._on_config

    def send(self, source: str, message: OutputMessage) -> None:
        topics = self._topics_of[source]
        with self._lock:
            if isinstance(message, Ready):
                self._announce(source, message.event_classes)
            elif isinstance(message, Status):
                self._retain(source, topics.status, encode(message, source))
            elif isinstance(message, Event | EventEnd):
                sounding = b"ON" if isinstance(message, Event) else b"OFF"
                self._retain(source, topics.sound(message.label), sounding)
            if isinstance(message, Event | EventEnd | Gap):
                self._held.append((topics.events, encode(message, source, at=utc_now())))
                self._flush()

    def send_level(self, source: str, level_db: float) -> None:
        with self._lock:
            self._retain(source, self._topics_of[source].level, b"%.1f" % level_db)

    def close(self) -> None:
        # A short file can end before the connection is made. Paho's thread is not joined, since
        # it may be waiting on a dead network.
        if self._trouble is None and self._connected.wait(_FAREWELL_S):
            with self._lock:
                farewell = self._client.publish(self._topics.availability, "offline", 1, True)
            with suppress(RuntimeError, ValueError):  # it was not sent, so the will says it
                farewell.wait_for_publish(_FAREWELL_S)
                self._client.disconnect()

    def _announce(self, source: str, classes: tuple[str, ...]) -> None:
        topics = self._topics_of[source]
        status = self._retained.get(source, {}).get(topics.status)
        retained = self._retained[source] = {topics.status: status} if status else {}
        for topic, config in topics.discovery(classes).items():
            retained[topic] = msgspec.json.encode(config)
        retained |= {topics.sound(label): b"OFF" for label in classes}
        self._publish_state(source)
        # Only once every source is ready is it known which of the broker's sensors are stale.
        if not self._started and len(self._retained) == len(self._topics_of):
            self._started = True
            self._client.connect_async(self._broker.host, self._broker.port, _KEEPALIVE_S)
            self._client.loop_start()

    def _retain(self, source: str, topic: str, payload: bytes) -> None:
        self._retained[source][topic] = payload
        if self._connected.is_set():
            # Not QoS 1: paho would resend an old value after the new one that a reconnection sends.
            self._client.publish(topic, payload, retain=True)

    def _publish_state(self, *sources: str) -> None:
        if self._connected.is_set():
            for source in sources:
                for topic, payload in self._retained[source].items():
                    self._client.publish(topic, payload, retain=True)
            self._client.publish(self._topics.availability, b"online", retain=True)
            self._client.subscribe(self._topics.configs)

    def _flush(self) -> None:
        while self._held and self._connected.is_set():
            self._client.publish(*self._held.popleft(), qos=1)

    def _complain(self, trouble: str) -> None:
        if self._trouble is None:
            say(f"MQTT: no connection to {self._broker.host}, and listening goes on: {trouble}")
        self._trouble = trouble

    def _on_connect(self, client: Client, _: Any, flags: Any, reason: ReasonCode, __: Any) -> None:
        if reason.is_failure:
            return self._complain(str(reason))
        if self._trouble:
            say(f"MQTT: connected to {self._broker.host}.")
        with self._lock:
            self._trouble = None
            self._connected.set()
            self._publish_state(*self._retained)
            self._flush()

    def _on_disconnect(
        self, client: Client, _: Any, flags: Any, reason: ReasonCode, __: Any
    ) -> None:
        self._connected.clear()
        if reason.is_failure:
            self._complain("the broker closed it or stopped answering")

    def _on_config(self, client: Client, _: Any, message: MQTTMessage) -> None:
        """Remove the sensors of classes and sources that are gone."""
        with self._lock:
            current = any(message.topic in topics for topics in self._retained.values())
            if message.retain and not current:
                client.publish(message.topic, b"", retain=True)


class MqttOutput(Output):
    """One source's messages, and its mean level."""

    def __init__(self, mqtt: Mqtt, source: str) -> None:
        self._mqtt, self._source = mqtt, source
        self._energy, self._samples = 0.0, 0

    def hear(self, samples: Floats) -> None:
        self._energy += float(samples @ samples)
        self._samples += len(samples)
        if self._samples >= LEVEL_EVERY_S * RATE:
            self._mqtt.send_level(self._source, decibels(self._energy / self._samples))
            self._energy, self._samples = 0.0, 0

    def send(self, message: OutputMessage) -> None:
        self._mqtt.send(self._source, message)
