"""The JSON API: what each request holds, and what it does."""

import time
from collections.abc import Callable, Mapping, Sequence
from http import HTTPStatus
from pathlib import Path
from typing import Annotated, Any

import msgspec
from msgspec import Meta

from foil_edge.appliance.loudness import LOUD_LABEL
from foil_edge.appliance.saver import LEAD_S, LONGEST_S
from foil_edge.audio.decode import read_audio
from foil_edge.audio.frontend import RATE, Floats
from foil_edge.audio.wav import wav_bytes
from foil_edge.data.labels import clean_name
from foil_edge.data.saved_clips import keep
from foil_edge.errors import FoilError
from foil_edge.runtime.rules import Probability
from foil_edge.web.guard import Refusal
from foil_edge.web.monitor import Monitor
from foil_edge.web.recent import KEPT_S, spectrogram
from foil_edge.web.store import Row, Store
from foil_edge.web.teacher import Teacher

LONGEST_SPAN_S = 30
MOST_SPANS = 20
_TAIL_S = 0.5

Time = Annotated[float, Meta(ge=0, le=1e11)]
Id = Annotated[int, Meta(ge=0, le=1 << 62)]


class Request(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    pass


class LiveQuery(Request, frozen=True):
    since: str = ""  # each source's `time` in the last answer, with commas between


class EventQuery(Request, frozen=True):
    source: str | None = None
    label: str | None = None
    taught: bool | None = None
    until: Time = 1e11
    before: Id = 1 << 62
    limit: Annotated[int, Meta(ge=1, le=500)] = 20


class HourQuery(Request, frozen=True):
    until: Time | None = None
    source: str | None = None


class Span(Request, frozen=True):
    """An event, or a stretch of a source."""

    event: Id | None = None
    source: str = ""
    start: Time = 0
    end: Time = 0


class Teaching(Request, frozen=True):
    label: str
    spans: Annotated[list[Span], Meta(min_length=1, max_length=MOST_SPANS)]
    force: bool = False


class Sensitivity(Request, frozen=True):
    label: str
    sensitivity: Probability | None  # None goes back to the rules


class Api:
    def __init__(
        self,
        folder: Path,
        sources: Sequence[str],
        model: Path,
        set_sensitivities: Callable[[Mapping[str, float]], None],
    ) -> None:
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        self._store = Store(folder / "events.sqlite")
        self._session = time.time_ns() // 1000  # the times of audio begin anew with each process
        self.monitors = {name: Monitor(name, self._session, self._store) for name in sources}
        self._teacher = Teacher(model, folder, self._store)
        self._set_sensitivities = set_sensitivities
        set_sensitivities(self._sensitivities())

    def close(self) -> None:
        self._store.close()

    def routes(self) -> dict[tuple[str, str], tuple[Callable[[Any], Any], type[Request]]]:
        return {
            ("GET", "/api/live"): (self.live, LiveQuery),
            ("GET", "/api/events"): (self.events, EventQuery),
            ("GET", "/api/hours"): (self.hours, HourQuery),
            ("GET", "/api/classes"): (self.classes, Request),
            ("GET", "/api/audio"): (lambda span: wav_bytes(self._samples(span)), Span),
            ("GET", "/api/spectrogram"): (self.spectrogram, Span),
            ("POST", "/api/sensitivity"): (self.set_sensitivity, Sensitivity),
            ("POST", "/api/teach"): (self.teach, Teaching),
            ("POST", "/api/undo"): (lambda _: self._teacher.undo(), Request),
        }

    def live(self, query: LiveQuery) -> Row:
        given = msgspec.json.decode(f"[{query.since}]", type=list[Time])
        since = dict(zip(self.monitors, given, strict=False))
        return {
            "session": self._session,
            "revision": self._store.revision,
            "kept_s": KEPT_S,
            "sources": [each.live(since.get(name, 0)) for name, each in self.monitors.items()],
        }

    def events(self, query: EventQuery) -> Row:
        rows = self._store.read(
            """SELECT * FROM events WHERE id < ? AND +at < ? AND source = coalesce(?, source)
            AND label = coalesce(?, label) AND coalesce(? = (taught_as IS NOT NULL), 1)
            ORDER BY id DESC LIMIT ?""",
            *(query.before, query.until, query.source, query.label, query.taught, query.limit + 1),
        )
        for row in rows:
            row["has_audio"] = bool(self._held_span(row) or self._saved_clip(row))
        return {"events": rows[: query.limit], "more": len(rows) > query.limit}

    def hours(self, query: HourQuery) -> Row:
        start = (query.until or (time.time() // 3600 + 1) * 3600) - 24 * 3600
        counts: dict[str, list[int]] = {}
        for row in self._store.read(
            """SELECT label, CAST((at - ?) / 3600 AS INTEGER) AS hour, count(*) AS count FROM events
            WHERE at >= ? AND at < ? AND source = coalesce(?, source) GROUP BY label, hour""",
            *(start, start, start + 24 * 3600, query.source),
        ):
            counts.setdefault(row["label"], [0] * 24)[row["hour"]] = row["count"]
        return {"start": start, "counts": counts}

    def classes(self, _: Request) -> Row:
        own, step = self._sensitivities(), self._teacher.last_step()
        return {
            "classes": [
                {"label": label, "sensitivity": own.get(label)} for label in self._labels()
            ],
            "undo": step and step["label"],
        }

    def spectrogram(self, span: Span) -> Row:
        return {"spectrogram": spectrogram(self._samples(span))}

    def set_sensitivity(self, change: Sensitivity) -> Row:
        if change.label not in self._labels():
            raise FoilError(f"{change.label!r} is none of the classes that raise events.")
        values = change.label, change.sensitivity
        if change.sensitivity is None:
            self._store.write(("DELETE FROM sensitivities WHERE label = ?", values[:1]))
        else:
            self._store.write(("REPLACE INTO sensitivities VALUES (?, ?)", values))
        self._set_sensitivities(self._sensitivities())
        return self.classes(Request())

    def teach(self, request: Teaching) -> Row:
        if (label := clean_name(request.label)) == LOUD_LABEL:
            raise FoilError(f"{LOUD_LABEL} is no class. Give the sound a name.")
        events = [span.event for span in request.spans if span.event is not None]
        if events and len(request.spans) > 1:
            raise FoilError("Teach one event at a time.")
        wavs = [wav_bytes(self._samples(span)) for span in request.spans]
        outcome = self._teacher.teach(label, wavs, next(iter(events), None), request.force)
        if outcome["saved"] and events and (clip := self._saved_clip(self._event(events[0]))):
            keep(clip)
        return outcome

    def _labels(self) -> list[str]:
        return list({label: 0 for each in self.monitors.values() for label in each.decisions()})

    def _sensitivities(self) -> dict[str, float]:
        rows = self._store.read("SELECT * FROM sensitivities")
        return {row["label"]: row["value"] for row in rows}

    def _event(self, number: int) -> Row:
        for row in self._store.read("SELECT * FROM events WHERE id = ?", number):
            return row
        raise Refusal(HTTPStatus.NOT_FOUND, "There is no such event.")

    def _held_span(self, event: Row) -> Span | None:
        start = max(0, event["start"] - LEAD_S)
        if event["session"] != self._session:
            return None
        if start * RATE < self.monitors[event["source"]].audio.start:
            return None
        end = min(event["start"] + LONGEST_S, (event["end"] or float("inf")) + _TAIL_S)
        return Span(None, event["source"], start, end)

    def _saved_clip(self, event: Row) -> Path | None:
        return Path(event["clip"]) if event["clip"] and Path(event["clip"]).is_file() else None

    def _samples(self, span: Span) -> Floats:
        if span.event is not None:
            # The saved clip comes first, so that `teach` knows it again in its folder.
            if clip := self._saved_clip(event := self._event(span.event)):
                return read_audio(clip)
            if not (held := self._held_span(event)):
                raise Refusal(HTTPStatus.GONE, "The audio of that event is no longer held.")
            span = held
        if span.source not in self.monitors:
            raise Refusal(HTTPStatus.NOT_FOUND, "There is no such source.")
        if not 0 < span.end - span.start <= LONGEST_SPAN_S + 1e-6:
            raise FoilError(f"A span must end after its start, and within {LONGEST_SPAN_S} s.")
        audio, first = self.monitors[span.source].audio, round(span.start * RATE)
        if not audio.start <= first < audio.end:
            raise Refusal(HTTPStatus.GONE, f"Only the last {KEPT_S // 60} minutes are held.")
        return audio.read(first, round(span.end * RATE))
