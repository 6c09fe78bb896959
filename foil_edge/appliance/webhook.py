"""`listen --webhook`: a POST for each event. All network waits are in a thread of its own."""

import base64
import http.client
import math
import queue
import threading
import time
from contextlib import closing, suppress
from urllib.parse import quote, unquote_to_bytes

from foil_edge.appliance.loop import Output
from foil_edge.appliance.messages import OutputMessage, encode, utc_now
from foil_edge.audio.urls import StreamUrl, parse_url
from foil_edge.console import say
from foil_edge.errors import FoilError
from foil_edge.runtime.messages import Event

HELD_EVENTS = 100
RETRY_AFTER_S = (1, 5, 25)
_TIMEOUT_S, _FAREWELL_S = 10, 1.0


def parse_webhook(text: str) -> StreamUrl:
    if not text.lower().startswith(("http://", "https://")):
        raise FoilError("--webhook (FOIL_WEBHOOK) must start with http:// or https://.")
    return parse_url(text)


class Webhook:
    """It follows no redirect, so an event goes only where the user said."""

    def __init__(self, url: str) -> None:
        self._url, self._failing = parse_webhook(url), False
        self._held: queue.Queue[bytes | None] = queue.Queue(HELD_EVENTS)
        self._thread = threading.Thread(target=self._deliver, daemon=True)
        self._thread.start()

    def post(self, body: bytes | None) -> None:
        with suppress(queue.Full):  # the receiver is down, which has been said
            self._held.put_nowait(body)

    def close(self) -> None:
        self.post(None)
        self._thread.join(_FAREWELL_S)

    def _deliver(self) -> None:
        for body in iter(self._held.get, None):
            for wait_s in (0, *RETRY_AFTER_S):
                time.sleep(wait_s)
                try:
                    status = self._request(body)
                    trouble = None if status < 300 else f"it answered {status}"
                except (OSError, UnicodeError, http.client.HTTPException) as error:
                    # Only the system's own words are sure not to quote the URL.
                    status, trouble = 500, getattr(error, "strerror", None) or type(error).__name__
                if trouble and not self._failing:
                    say(
                        f"Webhook: {self._url.public_name} failed, and listening goes on: {trouble}"
                    )
                self._failing = trouble is not None
                if status < 500 and status != 429:
                    break

    def _request(self, body: bytes) -> int:
        url, headers = self._url, {"Content-Type": "application/json"}
        if url.login:
            login = base64.b64encode(unquote_to_bytes(url.login)).decode()
            headers["Authorization"] = f"Basic {login}"
        connect = http.client.HTTPSConnection if url.uses_tls else http.client.HTTPConnection
        path = quote("/" + url.path.partition("#")[0].removeprefix("/"), safe="%/?&=:@!$'()*+,;")
        with closing(connect(url.public_name.partition("://")[2], timeout=_TIMEOUT_S)) as server:
            server.request("POST", path, body, headers)
            return server.getresponse().status


class WebhookOutput(Output):
    """One source's events. After one, its class is silent for `cooldown_s` of audio."""

    def __init__(self, webhook: Webhook, source: str, several: bool, cooldown_s: float) -> None:
        self._webhook, self._source, self._cooldown_s = webhook, source, cooldown_s
        self._where = f" ({source})" if several else ""
        self._posted_s: dict[str, float] = {}

    def send(self, message: OutputMessage) -> None:
        if not isinstance(message, Event):
            return
        if message.start - self._posted_s.get(message.label, -math.inf) >= self._cooldown_s:
            self._posted_s[message.label] = message.start
            text = f"Heard: {message.label}{self._where}"
            self._webhook.post(encode(message, self._source, at=utc_now(), text=text))
