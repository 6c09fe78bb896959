"""A microphone or a network stream that is kept open through faults."""

import threading
import time
from collections.abc import Generator
from contextlib import closing
from typing import Any

import numpy as np

from foil_edge.appliance.backlog import Backlog
from foil_edge.appliance.messages import SourceItem, State
from foil_edge.audio.capture import BLOCK_S, Block, Capture, Failed, Opened
from foil_edge.audio.convert import Converter
from foil_edge.errors import FoilError

# A fault is reported within STALL_S, and a source that returns is reopened within RETRY_S.
STALL_S = 3.0
RETRY_S = 1.5
OPEN_S = 12.0  # a small board that is still booting needs seconds to start a process
_IDLE_S = 1.0


class _Reader:
    def __init__(self, channel: int | None) -> None:
        self.channel, self.backlog, self.converter = channel, Backlog(), Converter(channel)
        self.error: FoilError | None = None  # such as a channel that the device lacks


class LiveSource:
    """A thread runs one capture process after another, and fills a backlog for each reader.

    A device can be opened only once, so the sources that take its channels share one of these.
    """

    def __init__(self, module: str, arguments: tuple[Any, ...]) -> None:
        self._module, self._arguments = module, arguments
        self._readers: list[_Reader] = []
        self._changed = threading.Condition()  # guards the readers
        self._stopping = threading.Event()
        self._thread = threading.Thread(target=self._supervise, daemon=True)
        self._capture: Capture | None = None
        self._error: Exception | None = None
        self._last_block_at: float | None = None

    def items(self, channel: int | None = None) -> Generator[SourceItem, None, None]:
        """Capture until every such generator is closed."""
        reader = _Reader(channel)
        try:
            with self._changed:
                self._readers.append(reader)
                if self._thread.ident is None:
                    self._thread.start()
            while True:
                yield self._take(reader)
        finally:
            with self._changed:
                self._readers.remove(reader)
            if not self._readers:
                self._stopping.set()
                if self._capture:
                    self._capture.kill()
                    self._thread.join(_IDLE_S)

    def _take(self, reader: _Reader) -> SourceItem:
        with self._changed:
            if error := self._error or reader.error:
                raise error
            if (item := reader.backlog.take()) is not None:
                return item
            self._changed.wait(_IDLE_S)
            return reader.backlog.take()

    def _fail(self, state: State, detail: str) -> None:
        with self._changed:
            for reader in self._readers:
                reader.backlog.fail(state, detail)
                reader.converter = Converter(reader.channel)
            self._changed.notify_all()

    def _supervise(self) -> None:
        try:
            first = True
            while first or not self._stopping.wait(RETRY_S):
                self._capture = Capture(self._module, self._arguments, STALL_S)
                with closing(self._capture):
                    if opened := self._open(self._capture, first):
                        self._read(self._capture, opened)
                first = False
        except Exception as error:  # the loop must not go on without this thread
            with self._changed:
                self._error = error
                self._changed.notify_all()

    def _open(self, capture: Capture, first: bool) -> Opened | None:
        deadline = time.monotonic() + OPEN_S
        while not self._stopping.is_set():
            try:
                packet = capture.receive()
            except TimeoutError:
                # After the first try a fault is on record already, and a slow start is no news.
                overdue = time.monotonic() >= deadline
                if first or overdue:
                    self._fail("stalled", "The source does not answer.")
                if overdue:
                    break
            else:
                if isinstance(packet, Opened):
                    return packet
                assert isinstance(packet, Failed)
                self._fail("no_device", packet.reason)
                break
        return None

    def _read(self, capture: Capture, opened: Opened) -> None:
        interrupted_at = self._last_block_at
        while True:
            try:
                packet = capture.receive()
            except TimeoutError:
                return self._fail("stalled", "The source is open but sends no audio.")
            if isinstance(packet, Failed):
                return self._fail("no_device", packet.reason)
            assert isinstance(packet, Block)
            self._last_block_at, lost_s = time.monotonic(), packet.lost_s
            if interrupted_at is not None:
                lost_s, interrupted_at = self._last_block_at - interrupted_at - BLOCK_S, None
            frames = np.frombuffer(packet.frames, np.float32).reshape(-1, opened.channels)
            with self._changed:
                for reader in self._readers:
                    if lost_s:
                        reader.backlog.lose(lost_s, packet.overflowed)
                    try:
                        reader.backlog.put(reader.converter.push(opened.rate, frames))
                    except FoilError as error:
                        reader.error = error
                self._changed.notify_all()
