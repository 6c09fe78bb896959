"""The speech and music that the starter learns to ignore. docs/starter.md credits them.

They need ffmpeg and espeak-ng, and Debian's packages unpacked into one folder:

    apt-get download asterisk-core-sounds-{fr,it,ru}-g722 \\
        flare-game hyperrogue-music marsshooter-data warzone2100-music
    for each in *.deb; do dpkg-deb -x $each DEBIAN; done
"""

import subprocess
from collections.abc import Iterator
from itertools import cycle
from pathlib import Path
from typing import NamedTuple

import numpy as np
import soundfile
import soxr

from foil_edge.audio.frontend import RATE, Floats

TEXT = Path(__file__).parents[1] / "LICENSE"  # any English will do
NOT_SPEECH = "silence", "beep", "tone", "monkeys"
SPEEDS = 0.8, 0.9, 1.0, 1.12  # each makes another voice of a speaker
FLITE_VOICES = "awb", "rms", "slt"
ESPEAK_VOICES = ("en-us+m3", "de+f2", "en-gb+m1"), ("fr+m7", "es+f4", "en-us+klatt")
ALBUMS = (
    "hyperrogue/music/*.ogg",
    "games/flare/mods/fantasycore/music/*.ogg",
    "games/marsshooter/audio/music/*.ogg",
    "games/warzone2100/music/albums/aftermath_soundtrack/track??.opus",  # the others are GPL
)
TRANSPOSITIONS = 0.6, 1.0, 1.0, 1.5, 2.0  # speeds
EXCERPTS, EXCERPT_S, TRACKS_A_KIND = 20, 5, 2


class Kind(NamedTuple):
    """One voice, or a few tracks."""

    name: str  # "speech", "synthetic speech" or "music"
    audio: Floats


def _ffmpeg(*arguments: object, data: bytes = b"") -> Floats:
    command = ["ffmpeg", "-v", "error", *map(str, arguments)]
    command += ["-ac", "1", "-ar", str(RATE), "-f", "f32le", "-"]
    return np.frombuffer(subprocess.check_output(command, input=data), np.float32)


def _speakers(debian: Path) -> Iterator[Floats]:
    for speaker in "fr_CA_f_June", "it_IT_m_Carlo", "ru_RU_f_IvrvoiceRU":
        prompts = sorted((debian / "usr/share/asterisk/sounds" / speaker).glob("*.g722"))
        data = b"".join(p.read_bytes() for p in prompts if not any(w in p.name for w in NOT_SPEECH))
        parts = np.array_split(_ffmpeg("-f", "g722", "-i", "-", data=data), len(SPEEDS))
        for speed, part in zip(SPEEDS, parts, strict=True):
            yield soxr.resample(part, RATE * speed, RATE)


def _synthesizers() -> Iterator[Floats]:
    for voice in FLITE_VOICES:
        yield _ffmpeg("-f", "lavfi", "-i", f"flite=textfile={TEXT}:voice={voice}")
    for voices in ESPEAK_VOICES:
        commands = (["espeak-ng", "-v", voice, "-f", str(TEXT), "--stdout"] for voice in voices)
        yield np.concatenate(
            [_ffmpeg("-i", "-", data=subprocess.check_output(c)) for c in commands]
        )


def _excerpts(track: Path) -> Iterator[Floats]:
    """From all over the track. ffmpeg refuses some of HyperRogue's files."""
    with soundfile.SoundFile(track) as file:
        starts = np.linspace(0, file.frames, EXCERPTS, endpoint=False, dtype=int)
        for start, speed in zip(starts, cycle(TRANSPOSITIONS)):
            file.seek(start)
            rate = round(file.samplerate * speed)
            samples = file.read(EXCERPT_S * rate, "float32", always_2d=True)
            yield soxr.resample(samples.mean(axis=1), rate, RATE)


def _music(debian: Path) -> Iterator[Floats]:
    tracks = [track for album in ALBUMS for track in sorted(debian.glob(f"usr/share/{album}"))]
    for at in range(0, len(tracks), TRACKS_A_KIND):
        yield np.concatenate([x for t in tracks[at : at + TRACKS_A_KIND] for x in _excerpts(t)])


def kinds(debian: Path) -> Iterator[Kind]:
    yield from (Kind("speech", audio) for audio in _speakers(debian))
    yield from (Kind("synthetic speech", audio) for audio in _synthesizers())
    yield from (Kind("music", audio) for audio in _music(debian))
