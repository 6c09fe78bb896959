"""Generated sounds in three recording conditions, to try foil-edge without any recordings.

python -m foil_edge.demo OUT     # writes OUT/data/<domain>/<class>/*.wav and OUT/stream.wav
"""

from collections.abc import Callable
from pathlib import Path

import click
import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from foil_edge.audio.frontend import RATE
from foil_edge.audio.wav import write_wav

Wave = NDArray[np.float64]

CLIP_S = 2.0
CLIPS = 12
GAP_S = 6.0

_TIME_S = np.arange(int(1.2 * RATE)) / RATE


def _tone(hz: Wave, overtones: int) -> Wave:
    phase = 2 * np.pi * hz.cumsum() / RATE
    return np.sum([np.sin(n * phase) / n for n in range(1, overtones + 1)], axis=0)


def _beep(rng: Generator) -> Wave:
    gate = np.sin(2 * np.pi * rng.uniform(3, 5) * _TIME_S) * 20
    return _tone(np.full_like(_TIME_S, rng.uniform(1800, 2800)), 2) * gate.clip(0, 1)


def _siren(rng: Generator) -> Wave:
    swing = np.sin(2 * np.pi * (rng.uniform(1.5, 2.5) * _TIME_S + rng.random()))
    return _tone(rng.uniform(600, 900) * (1 + 0.35 * swing), 4)


def _knock(rng: Generator) -> Wave:
    since_s = _TIME_S % rng.uniform(0.22, 0.35)
    ring = np.sin(2 * np.pi * rng.uniform(150, 300) * since_s) * np.exp(-since_s / 0.03)
    return ring + rng.normal(size=len(since_s)) * np.exp(-since_s / 0.004)


def _bell(rng: Generator) -> Wave:
    partials = rng.uniform(450, 700) * np.array([[1], [2.76], [5.4], [8.93]])
    return (np.sin(2 * np.pi * partials * _TIME_S) * np.exp(-_TIME_S * partials / 400)).sum(axis=0)


SOUNDS: dict[str, Callable[[Generator], Wave]] = {
    "beep": _beep,
    "bell": _bell,
    "knock": _knock,
    "siren": _siren,
}
# Each is a gain, a noise level, a cut-off in hertz and a reverberation time in seconds.
CONDITIONS = {
    "1-studio": (0.4, 3e-4, 14_000, 0.02),
    "2-kitchen": (0.1, 1e-3, 3_000, 0.2),
    "3-hall": (0.2, 2e-3, 7_000, 1.0),
}


def recorded(dry: Wave, condition: str, rng: Generator) -> Wave:
    gain, noise, cut_off_hz, decay_s = CONDITIONS[condition]
    room = 0.02 * rng.normal(size=RATE) * 1e-3 ** (np.arange(RATE) / RATE / decay_s)
    room[0] = 1
    size = len(dry) + RATE
    microphone = 1 / (1 + (np.fft.rfftfreq(size, 1 / RATE) / cut_off_hz) ** 2)
    wet = np.fft.irfft(np.fft.rfft(dry, size) * np.fft.rfft(room, size) * microphone)[: len(dry)]
    return gain * wet / (np.abs(wet).max() or 1) + noise * rng.normal(size=len(dry))


def clip(label: str, condition: str, rng: Generator, seconds: float = CLIP_S) -> Wave:
    dry, start = np.zeros(int(seconds * RATE)), int(rng.uniform(0.1, 0.5) * RATE)
    dry[start : start + len(_TIME_S)] = SOUNDS[label](rng)
    return recorded(dry, condition, rng)


def write_demo(out: Path) -> None:
    rng = np.random.default_rng(0)
    for condition in CONDITIONS:
        for label in SOUNDS:
            for take in range(CLIPS):
                write_wav(
                    out / "data" / condition / label / f"{take}.wav", clip(label, condition, rng)
                )
    write_wav(
        out / "stream.wav",
        np.concatenate([clip(label, "2-kitchen", rng, GAP_S) for label in SOUNDS]),
    )


@click.command()
@click.argument("out", type=click.Path(file_okay=False, path_type=Path))
def main(out: Path) -> None:
    """Write the demo's sounds into the new folder OUT."""
    if out.exists() and any(out.iterdir()):
        raise click.ClickException(f"{out} is not empty. Name a new folder.")
    write_demo(out)
    click.echo(f"{out / 'stream.wav'} holds, {GAP_S:g} s apart: {', '.join(SOUNDS)}.")


if __name__ == "__main__":
    main()
