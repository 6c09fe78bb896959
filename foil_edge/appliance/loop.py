"""The loop of `listen`. It reads no clock and does no I/O, so a simulator can drive it too."""

from collections.abc import Callable, Iterable, Sequence

from foil_edge.appliance.messages import Gap, OutputMessage, Ready, SourceItem, Status
from foil_edge.audio.frontend import Floats
from foil_edge.runtime.listener import Listener


class Output:
    """Somewhere that the loop's results go. Each kind overrides what it needs."""

    def hear(self, samples: Floats) -> None:
        """Audio, before the messages that it causes."""

    def annotate(self, message: OutputMessage) -> OutputMessage:
        """The message as every output is to get it."""
        return message

    def send(self, message: OutputMessage) -> None:
        """A message, as soon as it is known."""

    def tick(self, listener: Listener) -> None:
        """The end of a turn of the loop. A live source gives at least one a second."""

    def close(self) -> None:
        """Called by whoever made the output."""


def _ready(listener: Listener) -> Ready:
    model = listener.model
    return Ready(
        str(model.folder),
        tuple(model.classes),
        model.hop_s,
        model.window_s,
        model.backend,
        model.threads,
        tuple(listener.event_classes),
    )


class Loop:
    """One source's way from items to outputs. It begins by sending `Ready`."""

    def __init__(
        self,
        listener: Listener,
        outputs: Sequence[Output],
        replacement: Callable[[float], Listener | None] = lambda start_s: None,
    ) -> None:
        """`replacement` may give a listener to go on from `start_s`."""
        self._listener, self._outputs, self._replacement = listener, outputs, replacement
        self.send(_ready(listener))

    def send(self, *messages: OutputMessage) -> None:
        for message in messages:
            for output in self._outputs:
                message = output.annotate(message)
            for output in self._outputs:
                output.send(message)

    def take(self, item: SourceItem) -> None:
        listener = self._listener
        if isinstance(item, Status):
            self.send(item)
        elif isinstance(item, Gap):
            self.send(*listener.skip(item.lost_s))
            if item.lost_s:
                self.send(item)
        elif item is not None:
            for output in self._outputs:
                output.hear(item)
            self.send(*listener.push(item))
        if successor := self._replacement(listener.time_s):
            self.send(*listener.skip(0.0), _ready(successor))
            self._listener = listener = successor
        for output in self._outputs:
            output.tick(listener)

    def finish(self) -> None:
        self.send(*self._listener.finish())

    def run(self, items: Iterable[SourceItem]) -> None:
        for item in items:
            self.take(item)
        self.finish()
