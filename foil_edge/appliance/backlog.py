"""What a live source has captured and the loop has not yet taken."""

from collections import deque

from foil_edge.appliance.messages import Gap, SourceItem, State, Status
from foil_edge.appliance.muting import MuteDetector
from foil_edge.audio.frontend import RATE, Floats

CAPACITY_S = 3.0
RECOVERED_AFTER_S = 5.0


class Backlog:
    """A bounded queue of audio and gaps, and the state that follows from them.

    It reads no clock and takes no lock, so real and simulated sources share it. When it is full
    all of it is dropped: every gap costs the listener its state, so one long gap beats many short.
    """

    def __init__(self, capacity_s: float = CAPACITY_S) -> None:
        self._capacity = round(capacity_s * RATE)
        self._queue: deque[Floats | float] = deque()  # a float is a gap, in seconds
        self._queued = 0
        self._taken_s = 0.0
        self._mute_detector = MuteDetector()
        self._since_drop_s: float | None = None  # None unless behind
        self._source: Status | None = None
        self._reported: State | None = None

    @property
    def queued_s(self) -> float:
        return self._queued / RATE

    def put(self, samples: Floats) -> None:
        """Add 32 kHz mono samples."""
        self._source = Status(self._mute_detector.state_after(samples))
        if self._since_drop_s is not None:
            self._since_drop_s += len(samples) / RATE
        if self._queued + len(samples) > self._capacity:
            lost_s = self.queued_s + sum(each for each in self._queue if isinstance(each, float))
            self._queue.clear()
            self._queued = 0
            self.lose(lost_s, behind=True)
        self._queue.append(samples)
        self._queued += len(samples)

    def lose(self, lost_s: float, behind: bool = False) -> None:
        """Note missing audio. `behind` says that it was there, and was not taken in time."""
        if behind:
            self._since_drop_s = 0.0
        if self._queue and isinstance(last := self._queue[-1], float):
            self._queue[-1] = last + lost_s
        else:
            self._queue.append(float(lost_s))

    def fail(self, state: State, detail: str) -> None:
        """Note that the source has stopped. It counts as working again at the next `put`."""
        self._source, self._since_drop_s = Status(state, detail), None
        self.lose(0.0)  # open events end now, not when the source returns

    def take(self) -> SourceItem:
        """A change of state, or else the oldest item, or else None."""
        if not self._queue and (self._since_drop_s or 0.0) >= RECOVERED_AFTER_S:
            self._since_drop_s = None
        status = self._source if self._since_drop_s is None else Status("behind")
        if status is not None and status.state != self._reported:
            self._reported = status.state
            return status
        if not self._queue:
            return None
        item = self._queue.popleft()
        if isinstance(item, float):
            gap = Gap(round(self._taken_s, 3), round(item, 3))
            self._taken_s += gap.lost_s
            return gap
        self._queued -= len(item)
        self._taken_s += len(item) / RATE
        return item
