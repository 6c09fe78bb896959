"""The loop of `listen`. It reads no clock and does no I/O, so a simulator can drive it too."""

from collections.abc import Callable, Iterable, Sequence

from foil_edge.appliance.messages import Gap, OutputMessage, Ready, SourceItem, Status
from foil_edge.audio.frontend import Floats
from foil_edge.runtime.listener import Listener


class Output:
    """Somewhere that the loop's results go. Each kind overrides what it needs."""

    def hear(self, samples: Floats) -> None:
        """Audio, before the messages that it causes."""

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


def listen(
    source: Iterable[SourceItem],
    listener: Listener,
    outputs: Sequence[Output],
    replacement: Callable[[float], Listener | None] = lambda start_s: None,
) -> None:
    """Run until the source ends. `replacement` may give a listener to go on from `start_s`."""

    def send(*messages: OutputMessage) -> None:
        for message in messages:
            for output in outputs:
                output.send(message)

    send(_ready(listener))
    for item in source:
        if isinstance(item, Status):
            send(item)
        elif isinstance(item, Gap):
            send(*listener.skip(item.lost_s))
            if item.lost_s:
                send(item)
        elif item is not None:
            for output in outputs:
                output.hear(item)
            send(*listener.push(item))
        if successor := replacement(listener.time_s):
            send(*listener.skip(0.0), _ready(successor))
            listener = successor
        for output in outputs:
            output.tick(listener)
    send(*listener.finish())
