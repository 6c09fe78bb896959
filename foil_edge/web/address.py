"""Where the page is served."""

import re
from ipaddress import ip_address
from typing import NamedTuple

from foil_edge.errors import FoilError


class Address(NamedTuple):
    host: str
    port: int


def parse_address(text: str) -> Address:
    found = re.fullmatch(r"(?:(?:([\w.-]+)|\[([0-9a-fA-F:.]+)\]):)?([0-9]{1,5})", text)
    if not found or int(found[3]) > 65_535:
        raise FoilError("--web must be PORT or HOST:PORT, such as 8080 or 0.0.0.0:8080.")
    return Address(found[1] or found[2] or "127.0.0.1", int(found[3]))


def is_loopback(host: str) -> bool:
    try:
        return ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"
