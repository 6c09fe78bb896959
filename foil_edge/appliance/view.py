"""The live view in a terminal: input level, top scores, recent events and load."""

import math
import time
from collections import deque

import numpy as np
from rich.console import Group
from rich.live import Live
from rich.progress_bar import ProgressBar
from rich.table import Table
from rich.text import Text

from foil_edge.appliance.lines import describe
from foil_edge.appliance.loop import Output
from foil_edge.appliance.messages import Gap, OutputMessage, Ready, Status
from foil_edge.audio.frontend import Floats
from foil_edge.console import printable
from foil_edge.runtime.head import likeliest
from foil_edge.runtime.listener import Listener
from foil_edge.runtime.messages import Event

_REDRAW_S = 0.3
_LOAD_OVER_REDRAWS = 10
_FLOOR_DB = -80.0
_SCORES_SHOWN, _EVENTS_SHOWN = 5, 8


class LiveView(Output):
    """Names go in as `Text`, which rich does not read as markup."""

    def __init__(self) -> None:
        self._live = Live(auto_refresh=False)
        self._model, self._status = Text(), Text("Starting.")
        self._events: deque[Text] = deque(maxlen=_EVENTS_SHOWN)
        self._peak = 0.0
        self._listener: Listener | None = None
        self._redraws = deque([(time.monotonic(), time.process_time())], _LOAD_OVER_REDRAWS)
        self._live.start()

    def hear(self, samples: Floats) -> None:
        self._peak = float(np.abs(samples).max(initial=self._peak))

    def send(self, message: OutputMessage) -> None:
        if isinstance(message, Ready):
            self._model = Text(describe(message), "dim")
        elif isinstance(message, Status):
            self._status = Text(
                describe(message), "green" if message.state == "listening" else "red"
            )
            if message.state == "stalled":  # no tick follows while a pipe is stalled
                self._draw()
        elif isinstance(message, Event | Gap):
            self._events.appendleft(Text(describe(message)))

    def tick(self, listener: Listener) -> None:
        self._listener = listener
        if time.monotonic() - self._redraws[-1][0] >= _REDRAW_S:
            self._draw()

    def close(self) -> None:
        self._draw()
        self._live.stop()

    def _draw(self) -> None:
        scores = self._listener.latest if self._listener else {}
        self._redraws.append((time.monotonic(), time.process_time()))
        wall_s, cpu_s = np.subtract(self._redraws[-1], self._redraws[0])
        peak_db = 20 * math.log10(max(self._peak, 10 ** (_FLOOR_DB / 20)))
        self._peak = 0.0
        rows = [
            ("Level", 1 - peak_db / _FLOOR_DB, f"{peak_db:.0f} dB"),
            ("Load", cpu_s / wall_s, f"{cpu_s / wall_s:.0%} of a core"),
            *((label, score, f"{score:.0%}") for label, score in likeliest(scores, _SCORES_SHOWN)),
        ]
        bars = Table.grid(padding=(0, 2))
        for number, (name, share, figure) in enumerate(rows):
            if number == 2:
                bars.add_row()
            bars.add_row(Text(printable(name)), ProgressBar(1.0, share, width=30), figure)
        events = (Text("\nRecent events", "bold"), *self._events)
        self._live.update(Group(self._model, self._status, Text(), bars, *events), refresh=True)
