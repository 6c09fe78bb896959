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

# A fault is reported within STALL_S, and a source that returns is reopened within RETRY_S.
STALL_S = 3.0
RETRY_S = 1.5
OPEN_S = 12.0  # a small board that is still booting needs seconds to start a process
_IDLE_S = 1.0


class LiveSource:
    """A thread runs one capture process after another, and fills a backlog for the loop."""

    def __init__(self, module: str, arguments: tuple[Any, ...], channel: int | None = None) -> None:
        self._module, self._arguments, self._channel = module, arguments, channel
        self._backlog = Backlog()
        self._changed = threading.Condition()  # guards the backlog
        self._stopping = threading.Event()
        self._capture: Capture | None = None
        self._error: Exception | None = None
        self._last_block_at: float | None = None

    def items(self) -> Generator[SourceItem, None, None]:
        """Capture until the generator is closed."""
        thread = threading.Thread(target=self._supervise, daemon=True)
        try:
            thread.start()
            while True:
                yield self._take()
        finally:
            self._stopping.set()
            if self._capture:
                self._capture.kill()
                thread.join(_IDLE_S)

    def _take(self) -> SourceItem:
        with self._changed:
            if self._error:
                raise self._error
            if (item := self._backlog.take()) is not None:
                return item
            self._changed.wait(_IDLE_S)
            return self._backlog.take()

    def _fail(self, state: State, detail: str) -> None:
        with self._changed:
            self._backlog.fail(state, detail)
            self._changed.notify()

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
                self._changed.notify()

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
        converter, interrupted_at = Converter(self._channel), self._last_block_at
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
            samples = converter.push(opened.rate, frames)
            with self._changed:
                if lost_s:
                    self._backlog.lose(lost_s, packet.overflowed)
                self._backlog.put(samples)
                self._changed.notify()
