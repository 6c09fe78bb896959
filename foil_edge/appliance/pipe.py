"""Standard input or a named pipe, whose writer may stall or go silent."""

import math
import threading
import time
from collections.abc import Callable, Generator, Iterable

from foil_edge.appliance.live import STALL_S
from foil_edge.appliance.messages import SourceItem, State, Status
from foil_edge.appliance.muting import MuteDetector
from foil_edge.audio.frontend import Floats

_CHECK_EVERY_S = 1.0


def pipe_items(
    blocks: Iterable[Floats], on_stall: Callable[[Status], None]
) -> Generator[SourceItem, None, None]:
    """`blocks`, with their changes of state. Nothing is dropped: the writer waits for the loop.

    A read has no timeout that works inside FFmpeg or on Windows, and reading in another thread
    would add a fifth to the cost of a hop. So a watchdog thread calls `on_stall`, and does so only
    while the caller is waiting for an item.
    """
    lock, ended = threading.Lock(), threading.Event()
    stalled_at = time.monotonic() + STALL_S
    reported: State | None = None

    def watch() -> None:
        nonlocal reported
        while not ended.wait(_CHECK_EVERY_S):
            with lock:
                if time.monotonic() >= stalled_at and reported != "stalled":
                    reported = "stalled"
                    on_stall(Status("stalled", "The input is open but sends no audio."))

    threading.Thread(target=watch, daemon=True).start()
    detector = MuteDetector()
    try:
        for samples in blocks:
            with lock:
                stalled_at = math.inf
            if (state := detector.state_after(samples)) != reported:
                reported = state
                yield Status(state)
            yield samples
            stalled_at = time.monotonic() + STALL_S
    finally:
        with lock:
            stalled_at = math.inf
        ended.set()
