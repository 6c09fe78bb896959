"""A child process that captures live audio, and the packets that it sends.

PortAudio and FFmpeg can hang, spin or crash when their device or server goes away, and only a
process can be killed reliably. This module stays free of NumPy so that the child starts quickly.
"""

import json
import os
import subprocess
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import suppress
from multiprocessing import AuthenticationError
from multiprocessing.connection import Client, Connection, Listener
from typing import Any, NamedTuple

from foil_edge.errors import FoilError

# Every block wakes both processes; half a hop keeps both that cost and the delay small.
BLOCK_S = 0.16

_KEY_VARIABLE = "FOIL_CAPTURE_KEY"  # other users can read arguments
_HUNG_S = 12  # a small board that is still booting needs seconds to start a process


class LoginRefused(FoilError):
    """Cameras lock an account after a few wrong passwords, so nothing may try again."""


class Opened(NamedTuple):
    """The source is open, so blocks are now due."""

    rate: int
    channels: int


class Block(NamedTuple):
    frames: bytes  # interleaved float32
    lost_s: float = 0.0  # missing just before these frames
    overflowed: bool = False  # lost because nobody read in time


class Failed(NamedTuple):
    """The source is gone, and may come back."""

    reason: str


Packet = Opened | Block | Failed


class Capture:
    """The parent's end. `module` is run as a program, and calls `serve`.

    `multiprocessing.Process` would add a second process, its resource tracker, and share our
    terminal's Ctrl-C.
    """

    def __init__(self, module: str, arguments: tuple[Any, ...], timeout_s: float) -> None:
        self._arguments, self._timeout_s = arguments, timeout_s
        # Linux's abstract names need no temporary folder, which a full disk would refuse.
        name = f"\0foil-edge-{os.urandom(8).hex()}" if sys.platform == "linux" else None
        key = os.urandom(32)
        self._listener = Listener(name, authkey=key)
        address = os.fsdecode(self._listener.address)
        self._connection: Connection | None = None
        self._process = subprocess.Popen(
            [sys.executable, "-P", "-m", module, json.dumps(address)],
            stdin=subprocess.DEVNULL,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,  # ALSA and FFmpeg chatter on every retry
            env={**os.environ, _KEY_VARIABLE: key.hex()},
            start_new_session=True,  # Ctrl-C is for the parent
        )
        self._waited_s, self._killed = 0, threading.Event()
        threading.Thread(target=self._watchdog, args=[address], daemon=True).start()

    def receive(self) -> Packet:
        """The next packet. Raises TimeoutError, or the child's error if it is fatal."""
        self._waited_s = 0
        try:
            if self._connection is None:
                with self._listener:
                    self._connection = self._listener.accept()
                self._connection.send(self._arguments)
            if not self._connection.poll(self._timeout_s):
                raise TimeoutError
            packet = self._connection.recv()
        except TimeoutError:
            raise
        except (AuthenticationError, EOFError, OSError):
            return Failed("The capture process died.")
        if isinstance(packet, FoilError):
            raise packet
        return packet

    def _watchdog(self, address: str) -> None:
        """End the waits with no timeout: for the child to connect, and for the rest of a packet."""
        while not self._killed.wait(1) and self._process.poll() is None:
            self._waited_s += 1
            if self._waited_s > _HUNG_S:
                self.kill()
        if self._connection is None:
            with suppress(OSError):
                Client(address).close()

    def kill(self) -> None:
        """End the child, and with it any `receive` that another thread is in."""
        self._process.kill()
        self._killed.set()

    def close(self) -> None:
        self.kill()
        self._process.wait()
        (self._connection or self._listener).close()


def serve(packets: Callable[..., Iterator[Packet]]) -> None:
    """Be the child: send the packets for the parent's arguments, and never outlive it."""
    parent = Client(json.loads(sys.argv[1]), authkey=bytes.fromhex(os.environ[_KEY_VARIABLE]))
    arguments = parent.recv()

    def exit_with_parent() -> None:
        try:
            parent.recv()
        finally:
            os._exit(0)  # an orderly exit would close the device, which can hang

    threading.Thread(target=exit_with_parent, daemon=True).start()
    try:
        for packet in packets(*arguments):
            parent.send(packet)
    except FoilError as error:
        parent.send(error)
    except Exception as error:
        # The text of an unforeseen error could quote a URL.
        parent.send(FoilError(f"The capture process failed with {type(error).__name__}."))
