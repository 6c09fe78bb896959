"""`listen --no-speech-clips`: when the base heard somebody speak."""

import math
from collections import deque
from collections.abc import Callable
from pathlib import Path

from foil_edge.appliance.saver import LEAD_S, ClipSaver
from foil_edge.audio.frontend import Floats
from foil_edge.data.audioset import audioset_classes
from foil_edge.errors import FoilError
from foil_edge.runtime.head import Head

SPEECH_CLASSES = (
    "Speech",
    "Male speech, man speaking",
    "Female speech, woman speaking",
    "Child speech, kid speaking",
    "Conversation",
    "Narration, monologue",
    "Whispering",
)
SPEECH_THRESHOLD = 0.2  # under that of an event, since a lost clip is the lesser harm
_SPEECH_LOGIT = math.log(SPEECH_THRESHOLD / (1 - SPEECH_THRESHOLD))
_KEPT_HOPS = 200


def speech_columns(head: Head) -> list[int]:
    """Where the logits of speech are among the head's."""
    names = audioset_classes()
    if "audioset" not in head.parts and head.classes[: len(names)] != names:
        raise FoilError(
            "--no-speech-clips needs the base, or a model trained from it, to tell speech."
            " `foil-edge pull` fetches the base."
        )
    start = head.spans["audioset" if "audioset" in head.parts else "classes"].start
    return [start + names.index(name) for name in SPEECH_CLASSES]


class SpeechLog:
    """The latest windows of one source that held speech."""

    def __init__(self) -> None:
        self._windows: deque[tuple[float, float]] = deque(maxlen=_KEPT_HOPS)

    def observer(self, columns: list[int], window_s: float) -> Callable[[float, Floats], None]:
        """A listener's `on_hop`."""

        def observe(time_s: float, logits: Floats) -> None:
            if logits[columns].max() >= _SPEECH_LOGIT:
                self._windows.append((time_s - window_s, time_s))

        return observe

    def overlaps(self, start_s: float, end_s: float) -> bool:
        return any(first < end_s and start_s < last for first, last in self._windows)


class SpeechFreeSaver(ClipSaver):
    def __init__(self, folder: Path, cap_bytes: int, source: str, log: SpeechLog) -> None:
        super().__init__(folder, cap_bytes, source)
        self._log = log

    def _save(self, label: str, end_s: float, score: float) -> None:
        start_s, _ = self._unsaved[label]
        if self._log.overlaps(start_s - LEAD_S, end_s):
            del self._unsaved[label]
        else:
            super()._save(label, end_s, score)
