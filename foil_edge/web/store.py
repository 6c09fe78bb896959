"""What the page keeps over a restart, in SQLite: events, sensitivities and steps of teaching."""

import queue
import sqlite3
import threading
from contextlib import suppress
from pathlib import Path
from typing import Any

from foil_edge.console import say
from foil_edge.errors import FoilError

MOST_EVENTS = 100_000
_WAITING_EVENTS = 10_000
_FAREWELL_S = 0.5
_SCHEMA = """
PRAGMA journal_mode = WAL;
PRAGMA synchronous = NORMAL;
CREATE TABLE IF NOT EXISTS events (
    id INTEGER PRIMARY KEY, at REAL NOT NULL, session INTEGER NOT NULL, source TEXT NOT NULL,
    label TEXT NOT NULL, start REAL NOT NULL, "end" REAL, score REAL NOT NULL, clip TEXT,
    taught_as TEXT, UNIQUE (session, start, source, label)
);
CREATE INDEX IF NOT EXISTS events_by_time ON events (at);
CREATE TABLE IF NOT EXISTS sensitivities (label TEXT PRIMARY KEY, value REAL NOT NULL);
CREATE TABLE IF NOT EXISTS steps (
    id INTEGER PRIMARY KEY, label TEXT NOT NULL, event INTEGER, before TEXT, after TEXT
);
"""
_UPSERT = """
INSERT INTO events (at, session, source, label, start, "end", score, clip)
VALUES (:at, :session, :source, :label, :start, :end, :score, :clip)
ON CONFLICT (session, start, source, label) DO UPDATE SET "end" = :end, score = :score, clip = :clip
"""

Row = dict[str, Any]


class Store:
    """Events are written by a thread, so that a slow card never delays listening."""

    def __init__(self, path: Path, most_events: int = MOST_EVENTS) -> None:
        self._most_events, self._lock = most_events, threading.Lock()
        self.revision = 0  # grows with every change
        try:
            self._database = sqlite3.connect(path, check_same_thread=False)
            self._database.executescript(_SCHEMA)
        except sqlite3.Error as error:
            raise FoilError(
                f"{path} cannot be used: {error}. Move it away to begin anew."
            ) from None
        self._database.row_factory = sqlite3.Row
        self._waiting: queue.Queue[Row | None] = queue.Queue(_WAITING_EVENTS)
        self._writer = threading.Thread(target=self._write_events, daemon=True)
        self._writer.start()

    def read(self, query: str, *values: Any) -> list[Row]:
        with self._lock:
            return list(map(dict, self._database.execute(query, values)))

    def write(self, *statements: tuple[str, Any]) -> None:
        """All of them or none."""
        with self._lock, self._database:
            for statement in statements:
                self._database.execute(*statement)
            self.revision += 1

    def add_event(self, event: Row | None) -> None:
        """An event's end updates it."""
        with suppress(queue.Full):
            self._waiting.put_nowait(event)

    def close(self) -> None:
        self.add_event(None)
        self._writer.join(_FAREWELL_S)

    def _write_events(self) -> None:
        trim = "DELETE FROM events WHERE id <= (SELECT max(id) FROM events) - ?"
        failing = False
        for event in iter(self._waiting.get, None):
            try:
                self.write((_UPSERT, event), (trim, [self._most_events]))
                failing = False
            except sqlite3.Error as error:
                if not failing:
                    say(f"An event could not be stored, and listening goes on: {error}")
                failing = True
