"""Running under systemd: the unit, and the notifications that it expects."""

import getpass
import os
import socket
import sys
import time
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from foil_edge.appliance.lines import describe
from foil_edge.appliance.loop import Output
from foil_edge.appliance.messages import OutputMessage, Ready, Status
from foil_edge.errors import FoilError
from foil_edge.runtime.listener import Listener

SECRETS_FILE = "/etc/foil-edge.env"
DEFAULT_DEVICE_VARIABLE = "FOIL_DEFAULT_DEVICE"
LOGIN_REFUSED_STATUS = 77  # EX_NOPERM in sysexits.h
WATCHDOG_S = 60  # a large replacement model is loaded between two pings
_PING_EVERY_S = 1.0


def _literal(text: str) -> str:
    if not text.isprintable():
        raise FoilError(f"A unit file cannot hold {text!r}.")
    return text.replace("%", "%%")


def _word(text: str) -> str:
    """One word of a command line, by the rules of systemd.service(5), which are not a shell's."""
    escaped = _literal(text).replace("\\", "\\\\").replace('"', '\\"').replace("$", "$$")
    plain = text and all(letter.isalnum() or letter in "-_./:=@" for letter in text)
    return escaped if plain else f'"{escaped}"'


def unit(listen_arguments: Sequence[str], sound_server: str | None = None) -> str:
    """A service that runs `listen` as this user, in this folder and with this Python.

    `sound_server` is the one behind this user's default microphone.
    """
    command = [sys.executable, "-P", "-m", "foil_edge", "listen", *listen_arguments]
    # The slash keeps a name's last space or backslash from being read as syntax.
    folder = _literal(str(Path.cwd())).rstrip("/") + "/"
    # A system unit finds the user's sound server only through XDG_RUNTIME_DIR. While the server
    # is down, PortAudio's default is another microphone, so the server is asked for by name.
    environment = f"XDG_RUNTIME_DIR=/run/user/{os.getuid()}"
    if sound_server:
        environment += f" {DEFAULT_DEVICE_VARIABLE}={sound_server}"
    if home := os.environ.get("FOIL_HOME"):  # unlike a command line, this setting keeps its `$`
        environment += " " + _word(f"FOIL_HOME={Path(home).absolute()}").replace("$$", "$")
    return f"""\
[Unit]
Description=foil-edge sound listener
After=sound.target network.target
StartLimitIntervalSec=0

[Service]
Type=notify
ExecStart={" ".join(map(_word, command))}
WorkingDirectory={folder}
Environment={environment}
EnvironmentFile=-{SECRETS_FILE}
User={_literal(getpass.getuser())}
SupplementaryGroups=audio
Restart=always
RestartSec=10
RestartPreventExitStatus={LOGIN_REFUSED_STATUS}
WatchdogSec={WATCHDOG_S}
TimeoutStopSec=5
KillMode=mixed
NoNewPrivileges=yes

[Install]
WantedBy=multi-user.target
"""


class Notifier(Output):
    """The sd_notify(3) protocol. Pings come from the loop itself, so they stop if it hangs."""

    def __init__(self, address: str, source: str | None = None) -> None:
        self._source = source
        self._address = "\0" + address[1:] if address.startswith("@") else address
        self._socket = socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM)
        self._socket.settimeout(0.5)
        self._ping_due = 0.0

    def send(self, message: OutputMessage) -> None:
        if isinstance(message, Ready):
            self._notify("READY=1")
        elif isinstance(message, Status):
            self._notify(f"STATUS={describe(message, self._source)}")

    def tick(self, listener: Listener) -> None:
        if (now := time.monotonic()) >= self._ping_due:
            self._ping_due = now + _PING_EVERY_S
            self._notify("WATCHDOG=1")

    def close(self) -> None:
        self._socket.close()

    def _notify(self, text: str) -> None:
        with suppress(OSError):  # systemd acts on the silence, if it matters
            self._socket.sendto(text.encode(), self._address)
