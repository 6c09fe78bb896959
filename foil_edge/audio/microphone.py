"""Microphones, through PortAudio. Run as a program, this is the capture process for one."""

import time
from collections.abc import Iterator
from types import ModuleType
from typing import NamedTuple

from foil_edge.audio.capture import BLOCK_S, Block, Failed, Opened, Packet, serve
from foil_edge.errors import FoilError

_PERIOD_S = BLOCK_S / 4
_DEVICE_BUFFER_S = 1.0
_MOST_CHANNELS = 16  # sound servers offer 32 or more, all made from the same one or two
_JITTER_S = 0.5
# ALSA lists these only while their server can be reached.
SOUND_SERVERS = ("pipewire", "pulse")


class Microphone(NamedTuple):
    number: int
    name: str
    rate: int
    channels: int
    default: bool


def _portaudio() -> ModuleType:
    try:
        import sounddevice
    except OSError:
        raise FoilError(
            "Microphones need PortAudio. Install it: sudo apt install libportaudio2"
        ) from None
    return sounddevice


def microphones() -> list[Microphone]:
    """The inputs that were present when this process first asked."""
    portaudio = _portaudio()
    return [
        Microphone(
            device["index"],
            device["name"],
            round(device["default_samplerate"]),
            channels if channels <= _MOST_CHANNELS else 2,
            device["index"] == portaudio.default.device["input"],
        )
        for device in portaudio.query_devices()
        if (channels := device["max_input_channels"])
    ]


def default_sound_server(present: list[Microphone]) -> str | None:
    """The name of the sound server behind the default microphone, if there is one."""
    if not any(each.default and each.name in ("default", *SOUND_SERVERS) for each in present):
        return None
    return next((name for name in SOUND_SERVERS if choose(name, present)), None)


def _names(present: list[Microphone]) -> str:
    return ", ".join(repr(microphone.name) for microphone in present) or "none"


def choose(wanted: str, present: list[Microphone]) -> Microphone | None:
    """By number, whole name or part of a name. An empty `wanted` means the default."""
    if not wanted:
        found = [each for each in present if each.default]
    elif wanted.isdecimal():
        found = [each for each in present if each.number == int(wanted)]
    elif wanted in ("default", *SOUND_SERVERS):  # never `sysdefault`, which is another microphone
        found = [each for each in present if wanted == each.name]
    else:
        found = [each for each in present if wanted == each.name] or [
            each for each in present if wanted.casefold() in each.name.casefold()
        ]
    if len(found) > 1:
        raise FoilError(f"{wanted!r} matches several microphones: {_names(found)}.")
    return found[0] if found else None


def _blocks(microphone: Microphone) -> Iterator[Packet]:
    rate, frames = microphone.rate, round(BLOCK_S * microphone.rate)
    stream = _portaudio().RawInputStream(
        device=microphone.number,
        samplerate=rate,
        channels=microphone.channels,
        dtype="float32",
        blocksize=round(_PERIOD_S * rate),
        latency=_DEVICE_BUFFER_S,
    )
    stream.start()
    yield Opened(rate, microphone.channels)
    read_up_to = time.monotonic()
    # The latency is only a request. A sleep must end well before the granted buffer is full.
    longest_sleep_s = stream.latency / 2
    while True:
        # One wake-up a block, where a waiting read would wake for each of the driver's periods.
        time.sleep(min(max(0, frames - stream.read_available) / rate, longest_sleep_s))
        data, overflowed = stream.read(frames)
        expected = read_up_to + BLOCK_S
        read_up_to = time.monotonic() - stream.read_available / rate
        # Sound servers lose audio without raising the flag, so the clock is asked too.
        late_s = read_up_to - expected
        lost = overflowed or late_s > _JITTER_S
        yield Block(bytes(data), max(late_s, _PERIOD_S) if lost else 0.0, overflowed)


def _packets(wanted: str) -> Iterator[Packet]:
    portaudio, present = _portaudio(), microphones()
    microphone = choose(wanted, present)
    if microphone is None:
        missing = f"No microphone matches {wanted!r}" if wanted else "No microphone is the default"
        if wanted in SOUND_SERVERS:
            missing = f"The sound server {wanted!r} cannot be reached: its user may be logged out"
        yield Failed(f"{missing}. Microphones present: {_names(present)}.")
        return
    try:
        yield from _blocks(microphone)
    except portaudio.PortAudioError as error:
        yield Failed(f"The microphone {microphone.name!r} failed: {error.args[0]}.")


if __name__ == "__main__":
    serve(_packets)
