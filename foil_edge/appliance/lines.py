"""Messages as lines, for programs and for people."""

import click

from foil_edge.appliance.loop import Output
from foil_edge.appliance.messages import Gap, OutputMessage, Ready, Status, encode
from foil_edge.console import printable, say
from foil_edge.runtime.head import likeliest
from foil_edge.runtime.messages import Event, EventEnd

_MEANING = {
    "listening": "Listening.",
    "no_device": "Waiting for the source.",
    "stalled": "Stalled.",
    "failed": "Failed, and not tried again.",
    "muted": "Muted: the source sends only digital silence.",
    "behind": "Behind: this machine is not keeping up, so audio is being dropped.",
}


def clock(time_s: float) -> str:
    minutes, tenths = divmod(round(time_s * 10), 600)
    return f"{minutes // 60}:{minutes % 60:02}:{tenths / 10:04.1f}"


def describe(message: OutputMessage, source: str | None = None) -> str:
    """`source` is given where there are several."""
    if isinstance(message, Ready):
        text = f"The model {message.model} listens for: {'; '.join(message.event_classes)}."
    elif isinstance(message, Status):
        text = f"{_MEANING[message.state]} {message.detail}".rstrip()
    elif isinstance(message, Gap):
        text = f"{clock(message.time)}  ({message.lost_s:.1f} s of audio lost)"
    elif isinstance(message, Event):
        text = f"{clock(message.start)}  {message.label}  {message.score:.0%}"
    elif isinstance(message, EventEnd):
        text = f"{clock(message.end)}  {message.label} ended, {message.end - message.start:.1f} s"
    else:
        scores = (f"{label} {score:.0%}" for label, score in likeliest(message.scores, 3))
        text = f"{clock(message.time)}  {', '.join(scores)}"
    return printable(f"{source}: {text}" if source else text)


class TextLines(Output):
    """What was heard goes to standard output, and how the listening goes to standard error."""

    def __init__(self, source: str | None = None) -> None:
        self._source = source

    def send(self, message: OutputMessage) -> None:
        show = say if isinstance(message, Ready | Status | Gap) else click.echo
        show(describe(message, self._source))


class JsonLines(Output):
    def __init__(self, source: str, one_of_several: bool) -> None:
        self._source, self._shown = source, source if one_of_several else None

    def send(self, message: OutputMessage) -> None:
        click.echo(encode(message, self._source))
        if isinstance(message, Status) and message.detail:
            say(describe(message, self._shown))  # someone has to act, and may not see the JSON
