"""Who may use the page. It is a microphone in a home."""

import hmac
import os
import re
import secrets
import socket
from collections.abc import Iterable
from http import HTTPStatus
from ipaddress import ip_address
from pathlib import Path
from wsgiref.types import WSGIEnvironment

from foil_edge.errors import FoilError
from foil_edge.web.address import is_loopback

_HOST = re.compile(r"(?:([a-z0-9._-]+)|\[([0-9a-f:.]+)\])(?::[0-9]{1,5})?")


class Refusal(FoilError):
    def __init__(self, status: HTTPStatus, reason: str) -> None:
        super().__init__(reason)
        self.status = status


def stored_token(path: Path) -> str:
    """It is made on first use, in a file that only this user can read."""
    with os.fdopen(os.open(path, os.O_RDWR | os.O_CREAT, 0o600), "r+b") as file:
        if not (token := file.read().strip()):
            token = secrets.token_urlsafe(24).encode()
            file.write(token + b"\n")
    if not re.fullmatch(rb"[!-~]{20,200}", token):
        raise FoilError(f"{path} holds no usable token. Delete it, and a new one is made.")
    return token.decode()


def _is_own_address(host: str) -> bool:
    """Asked of the system each time, since DHCP may change them. Nothing is sent."""
    try:
        family = socket.AF_INET if ip_address(host).version == 4 else socket.AF_INET6
        with socket.socket(family, socket.SOCK_DGRAM) as probe:
            probe.bind((host, 0))
    except (OSError, ValueError):
        return False
    return True


class Guard:
    def __init__(self, token: str | None, names: Iterable[str]) -> None:
        """With no `token`, only loopback is served. With one, so are `names` and own addresses."""
        self._token, self._names = token, {name.lower() for name in names}

    def check_host(self, request: WSGIEnvironment) -> None:
        """A foreign site can point its own name at this machine, and so pass for the page."""
        found = _HOST.fullmatch(request.get("HTTP_HOST", "").lower())
        host = (found[1] or found[2]) if found else ""
        if not (
            is_loopback(host) or (self._token and (host in self._names or _is_own_address(host)))
        ):
            reason = "This is not a name of the listener. To allow one, give it --web-host NAME."
            raise Refusal(HTTPStatus.FORBIDDEN, reason)

    def check_caller(self, request: WSGIEnvironment) -> None:
        host = request["HTTP_HOST"].lower()
        own_origins = None, f"http://{host}", f"https://{host}"
        # An <audio> or <img> on a foreign site sends no Origin, but does say where it is.
        own_site = request.get("HTTP_SEC_FETCH_SITE", "none") in ("none", "same-origin")
        if request.get("HTTP_ORIGIN") not in own_origins or not own_site:
            raise Refusal(HTTPStatus.FORBIDDEN, "Other sites may not use this API.")
        given = request.get("HTTP_AUTHORIZATION", "").encode()
        if self._token and not hmac.compare_digest(given, f"Bearer {self._token}".encode()):
            raise Refusal(HTTPStatus.UNAUTHORIZED, "This needs the token.")
