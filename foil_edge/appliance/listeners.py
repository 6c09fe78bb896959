"""A listener for each source, all on one model, and their successors when it changes."""

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

import msgspec

from foil_edge.appliance.loudness import LoudnessListener
from foil_edge.appliance.replacement import ModelWatch
from foil_edge.appliance.speech import SpeechLog, speech_columns
from foil_edge.appliance.stations import Station
from foil_edge.data.labels import match_name
from foil_edge.runtime.head import Head
from foil_edge.runtime.listener import Listener
from foil_edge.runtime.model import Model
from foil_edge.runtime.rules import ClassRule, Rules


def with_sensitivities(rules: Rules, head: Head, sensitivities: Mapping[str, float]) -> Rules:
    """They apply only to classes that raise events already, since a model may have lost one."""
    classes = dict(rules.classes)
    for label in sensitivities.keys() & rules.limits(head).classes:
        key = match_name(label, list(classes)) or label
        rule = classes.get(key, ClassRule())
        classes[key] = msgspec.structs.replace(rule, sensitivity=sensitivities[label])
    return msgspec.structs.replace(rules, classes=classes)


class Listeners:
    """Only `set_sensitivities` may be called from outside the loops."""

    def __init__(
        self,
        stations: Sequence[Station],
        open_model: Callable[[Path], Model],
        watched: Path,
        scores: bool,
        speech: Mapping[str, SpeechLog],
    ) -> None:
        """`speech` has a log for each source whose speech must be known."""
        self._stations, self._scores, self._speech = stations, scores, speech
        self._open_model = open_model
        self._sensitivities: Mapping[str, float] = {}
        self._applied: Mapping[str, float] = self._sensitivities
        self._waiting: dict[str, Listener] = {}
        self._watch = ModelWatch(watched, lambda folder, _: self.load(folder))

    def set_sensitivities(self, sensitivities: Mapping[str, float]) -> None:
        self._sensitivities = sensitivities

    def load(self, folder: Path) -> Listener:
        """Take the model for every source or, if it does not suit one, for none."""
        self._prepare(self._open_model(folder))
        return self._waiting[self._stations[0].name]

    def take(self, name: str) -> Listener:
        return self._waiting.pop(name)

    def replacement(self, name: str, start_s: float) -> Listener | None:
        self._watch.replacement(start_s)
        if self._applied is not self._sensitivities:
            self._prepare(self._model)
        if successor := self._waiting.pop(name, None):
            successor.skip(start_s)
        return successor

    def _prepare(self, model: Model) -> None:
        sensitivities = self._sensitivities
        self._waiting = {s.name: self._listener(s, model, sensitivities) for s in self._stations}
        self._model, self._applied = model, sensitivities

    def _listener(
        self, station: Station, model: Model, sensitivities: Mapping[str, float]
    ) -> Listener:
        rules, on_hop = with_sensitivities(station.rules, model.head, sensitivities), None
        if log := self._speech.get(station.name):
            on_hop = log.observer(speech_columns(model.head), model.window_s)
        if station.rules.loud_db is None:
            return Listener(model, rules, self._scores, on_hop=on_hop)
        return LoudnessListener(station.rules.loud_db, model, rules, self._scores, on_hop=on_hop)
