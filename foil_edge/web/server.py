"""The HTTP server. Waitress buffers requests and answers, so a slow browser holds no thread."""

import logging
import socket
import sqlite3
import threading
from collections.abc import Iterable, Sequence
from http import HTTPStatus
from pathlib import Path
from urllib.parse import parse_qsl
from wsgiref.types import StartResponse, WSGIEnvironment

import msgspec
from waitress import create_server

from foil_edge.console import say
from foil_edge.errors import FoilError
from foil_edge.web.address import is_loopback, parse_address
from foil_edge.web.api import Api
from foil_edge.web.guard import Guard, Refusal, stored_token

MOST_REQUEST_BYTES = 16_384
_JSON = "application/json"
_TYPES = {
    ".html": "text/html",
    ".css": "text/css",
    ".js": "text/javascript",
    ".svg": "image/svg+xml",
}
_FILES = {f"/{path.name}": path for path in Path(__file__).with_name("static").iterdir()}
_HEADERS = [
    (
        "Content-Security-Policy",
        "default-src 'self'; media-src blob:; base-uri 'none'; form-action 'none';"
        " frame-ancestors 'none'",
    ),
    ("Cross-Origin-Resource-Policy", "same-origin"),
    ("X-Content-Type-Options", "nosniff"),
    ("Cache-Control", "no-store"),  # a browser's cache would put audio on a disk
]


class Server:
    """It serves until the process ends."""

    def __init__(self, address: str, names: Sequence[str], folder: Path, api: Api) -> None:
        host, port = parse_address(address)
        token_file, machine = folder / "token", socket.gethostname()
        token = None if is_loopback(host) and not names else stored_token(token_file)
        self._guard = Guard(token, [*names, host, machine, f"{machine}.local"])
        self._routes = api.routes()
        try:
            family = socket.AF_INET6 if ":" in host else socket.AF_INET
            bound = socket.create_server((host, port), family=family)
        except OSError as error:
            raise FoilError(f"The page cannot be served on {address}: {error.strerror}") from None
        logging.getLogger("waitress.queue").setLevel(logging.ERROR)  # that a request had to wait
        server = create_server(
            self._application,
            sockets=[bound],
            ident="foil-edge",
            max_request_header_size=MOST_REQUEST_BYTES,
            max_request_body_size=MOST_REQUEST_BYTES,
            outbuf_overflow=1 << 26,  # past this, it would buffer audio in a temporary file
            outbuf_high_watermark=1 << 21,
            channel_timeout=20,
            cleanup_interval=5,
        )
        threading.Thread(target=server.run, daemon=True).start()
        shown = machine if host in ("0.0.0.0", "::") else f"[{host}]" if ":" in host else host
        hint = f" It asks for the token in {token_file.absolute()}" if token else ""
        say(f"The page is at http://{shown}:{bound.getsockname()[1]}/{hint}")

    def _application(self, request: WSGIEnvironment, start: StartResponse) -> Iterable[bytes]:
        try:
            status, (kind, body) = HTTPStatus.OK, self._answer(request)
        except (FoilError, OSError, ValueError, msgspec.DecodeError, sqlite3.Error) as error:
            status = error.status if isinstance(error, Refusal) else HTTPStatus.BAD_REQUEST
            if isinstance(error, OSError | sqlite3.Error):
                status = HTTPStatus.INTERNAL_SERVER_ERROR
            kind, body = _JSON, msgspec.json.encode({"error": str(error)})
        start(f"{status.value} {status.phrase}", [("Content-Type", kind), *_HEADERS])
        return [body]

    def _answer(self, request: WSGIEnvironment) -> tuple[str, bytes]:
        self._guard.check_host(request)
        method, path = request["REQUEST_METHOD"], request["PATH_INFO"]
        if method == "GET" and (file := _FILES.get("/index.html" if path == "/" else path)):
            return f"{_TYPES[file.suffix]}; charset=utf-8", file.read_bytes()
        self._guard.check_caller(request)
        if (method, path) not in self._routes:
            raise Refusal(HTTPStatus.NOT_FOUND, "There is no such page or method.")
        handler, schema = self._routes[method, path]
        if method == "GET":
            query = dict(parse_qsl(request["QUERY_STRING"]))
            result = handler(msgspec.convert(query, schema, strict=False))
        elif request.get("CONTENT_TYPE", "").partition(";")[0] == _JSON:
            result = handler(msgspec.json.decode(request["wsgi.input"].read(), type=schema))
        else:  # no form on a foreign site can send JSON's type
            raise Refusal(HTTPStatus.UNSUPPORTED_MEDIA_TYPE, f"Send {_JSON}.")
        if isinstance(result, bytes):
            return "audio/wav", result
        return _JSON, msgspec.json.encode(result)
