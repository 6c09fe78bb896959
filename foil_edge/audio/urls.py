"""Stream URLs, and which parts of one are safe to show."""

import re
from dataclasses import dataclass, field
from urllib.parse import quote

from foil_edge.errors import FoilError

DEFAULT_PORTS = {"rtsp": 554, "rtsps": 322, "http": 80, "https": 443}

_SCHEME = re.compile(r"([a-zA-Z][a-zA-Z0-9+.-]*)://")
_HOST_AND_PORT = re.compile(r"([\w.-]+|\[[0-9a-fA-F:.]+(?:%\w+)?\])(?::([0-9]{1,5})?)?")
_WRAPPING = " \t\r\n'\"\u2018\u2019\u201c\u201d"
# Any other path may be a key, as those of UniFi cameras are.
_COMMON_WORDS = (
    "aac|audio|axis|amp|cam|camera|ch|channel|channels|flac|h|live|main|media|mic|mp|ogg|opus"
    "|preview|profile|sdp|stream|streaming|sub|unicast|video|wav"
)
_COMMON_PATH = re.compile(rf"(?:{_COMMON_WORDS}|[0-9]{{1,3}}(?![0-9])|[/._-]){{0,12}}", re.I)


@dataclass(frozen=True)
class StreamUrl:
    scheme: str
    host: str
    port: int | None
    login: str = field(repr=False)  # USER:PASSWORD, percent-encoded
    path: str = field(repr=False)  # with the query

    @property
    def public_name(self) -> str:
        """The scheme and host alone: cameras put secrets in the path and the query too."""
        return f"{self.scheme}://{self.host}" + (f":{self.port}" if self.port else "")

    @property
    def with_secrets(self) -> str:
        login = f"{self.login}@" if self.login else ""
        return self.public_name.replace("://", f"://{login}", 1) + self.path

    @property
    def uses_tls(self) -> bool:
        return self.scheme in ("rtsps", "https")

    @property
    def is_public(self) -> bool:
        """Whether all of it is known to hold no secret."""
        return not self.login and _COMMON_PATH.fullmatch(self.path) is not None


def is_url(text: str) -> bool:
    return _SCHEME.match(text.lstrip(_WRAPPING)) is not None


def parse_url(text: str) -> StreamUrl:
    """Spaces and quotes around it are dropped. No error quotes any part of it but the host."""
    text = text.strip()
    if text[0] in _WRAPPING:
        text = text.strip(_WRAPPING)
    scheme, _, rest = text.partition("://")
    login, rest = _split_login(rest)
    authority = re.split("[/?#]", rest)[0]
    address = _HOST_AND_PORT.fullmatch(authority)
    if not address or int(address[2] or 0) > 65_535 or not rest.isprintable():
        raise FoilError("A stream's URL must be SCHEME://[USER:PASSWORD@]HOST[:PORT][/PATH].")
    login = quote(login, safe="%:!$&'()*,;=", errors="surrogateescape")
    port = int(address[2]) if address[2] else None
    url = StreamUrl(scheme.lower(), address[1], port, login, rest[len(authority) :])
    if url.scheme not in DEFAULT_PORTS:
        raise FoilError(
            f"Cannot listen to {url.public_name}: use one of {', '.join(DEFAULT_PORTS)}."
        )
    return url


def _split_login(text: str) -> tuple[str, str]:
    """People paste passwords unescaped, so `/`, `?` and `#` may come before the host's `@`."""
    authority = re.split("[/?#]", text)[0]
    login, _, address = authority.rpartition("@")
    path = text[len(authority) :]
    standard = login, address + path
    if "@" not in path or ":" not in authority:
        return standard
    host = _HOST_AND_PORT.fullmatch(address)
    if not host or address.endswith(":") or path.startswith("#"):
        if path.count("@") == 1:
            login, _, rest = text.rpartition("@")
            return login, rest
    elif re.match(r"[/?][^@]*=", path) and re.search(r"[.\[]|^localhost$", host[1]):
        return standard  # the `@` is in a parameter's value
    raise FoilError(
        "It is unclear where this URL's password ends. In a password, write / as %2F, ? as %3F"
        " and # as %23. In a password or a path, write @ as %40."
    )
