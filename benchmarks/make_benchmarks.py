"""Write the domain-incremental benchmarks in the DCASE 2026 Task 7 layout.

    python benchmarks/make_benchmarks.py OUT [--data DIR]

OUT/sounds    ESC-10 in three simulated recording conditions, for 4 s windows.
OUT/sounds-6  The same folds, spread over six conditions.
OUT/speakers  Spoken digits with one real speaker per domain, for 1.28 s windows.
OUT/*-dealt   The first domain of each, dealt at random into three.

It reads with soundfile, so that the benchmarks do not change with the decoder under test.
"""

import argparse
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import soundfile
import soxr
from numpy.typing import NDArray

PUBLIC_DATA = Path(__file__).resolve().parents[2] / "shared" / "data"
FOLDERS = ("esc10", "fsdd", "ambience", "microphones", "rooms")
RATE = 32_000
TEST_FOLDS = (4, 5)
TEST_TAKES = range(15)

Audio = NDArray[np.float32]


@dataclass(frozen=True)
class Clip:
    name: str
    label: str
    domain: str
    split: str
    audio: Audio


@dataclass(frozen=True)
class Condition:
    """A simulated way of recording. Like the paper's domains, it may lack some classes."""

    domain: str
    train_fold: int
    responses: tuple[str, ...]
    ambience: str
    snr_db: tuple[float, float]
    gain_db: float
    missing: tuple[str, ...] = ()
    parity: int | None = None  # trains only on the recordings whose number is even, or odd

    def takes(self, path: Path) -> bool:
        fold, recording = map(int, path.name.split("-")[:2])
        is_mine = fold == self.train_fold and self.parity in (None, recording % 2)
        return path.parent.name not in self.missing and (is_mine or fold in TEST_FOLDS)


CONDITIONS = (
    Condition("D1", 1, (), "bg_noise9.wav", (40, 50), 0),
    Condition(
        "D2", 2, ("microphones/IR_Shure510C.wav",), "fan_long_1.mp3", (12, 24), -18,
        missing=("baby_cry", "clock_tick"),
    ),
    Condition(
        "D3", 3, ("rooms/medium_hall.wav", "microphones/Reslo_VMC2.wav"),
        "street_noise_1.mp3", (12, 24), -6, missing=("rooster",),
    ),
)  # fmt: skip
SIX_CONDITIONS = (
    *(replace(condition, parity=0) for condition in CONDITIONS),
    Condition(
        "D4", 1, ("microphones/IR_Lomo52A5M.wav",), "ambient_machine1.mp3", (12, 24), -12, parity=1
    ),
    Condition("D5", 2, ("rooms/medium_hall.wav",), "hallwaynoises1.mp3", (15, 30), -9, parity=1),
    Condition("D6", 3, ("microphones/Reslo_VMC2.wav",), "outdoors_1.mp3", (12, 24), -15, parity=1),
)


def read(path: Path) -> Audio:
    audio, rate = soundfile.read(path, dtype="float32", always_2d=True)
    return soxr.resample(audio.mean(axis=1), rate, RATE)


def convolve(audio: Audio, response: Audio) -> Audio:
    """Filter `audio`, keeping its length and its loudness."""
    size = 1 << (len(audio) + len(response)).bit_length()
    wet = np.fft.irfft(np.fft.rfft(audio, size) * np.fft.rfft(response, size))[: len(audio)]
    return wet * audio.std() / wet.std()


def sounds(data: Path, conditions: Iterable[Condition], seed: int = 0) -> Iterator[Clip]:
    """No recording is in two training sets."""
    rng = np.random.default_rng(seed)
    for condition in conditions:
        responses = [read(data / name) for name in condition.responses]
        ambience = read(data / "ambience" / condition.ambience)
        for path in sorted(data.glob("esc10/*/*.ogg")):
            if not condition.takes(path):
                continue
            audio = read(path)
            for response in responses:
                audio = convolve(audio, response)
            noise = np.resize(np.roll(ambience, rng.integers(len(ambience))), len(audio))
            snr = 10 ** (rng.uniform(*condition.snr_db) / 20)
            audio = audio + noise * audio.std() / (noise.std() * snr)
            audio *= 10 ** (condition.gain_db / 20)
            audio /= max(1.0, float(np.abs(audio).max()))
            split = "test" if int(path.name[0]) in TEST_FOLDS else "train"
            yield Clip(path.stem, path.parent.name, condition.domain, split, audio)


def speakers(folder: Path) -> Iterator[Clip]:
    for number, speaker in enumerate(sorted(p for p in folder.iterdir() if p.is_dir()), 1):
        for path in sorted(speaker.glob("*.wav")):
            digit, _, take = path.stem.split("_")
            split = "test" if int(take) in TEST_TAKES else "train"
            yield Clip(path.stem, f"digit_{digit}", f"D{number}", split, read(path))


def dealt(clips: Iterable[Clip]) -> Iterator[Clip]:
    """The first domain's clips dealt at random into three domains, which nothing tells apart."""
    first = [clip for clip in clips if clip.domain == "D1"]
    for place, index in enumerate(np.random.default_rng(0).permutation(len(first))):
        yield replace(first[index], domain=f"D{place % 3 + 1}")


def write(clips: Iterable[Clip], out: Path) -> None:
    (out / "audio").mkdir(parents=True)
    (out / "evaluation_setup").mkdir()
    rows: dict[str, list[tuple[str, str, str]]] = {"train": [], "test": []}
    for clip in clips:
        name = f"audio/{clip.domain}_{clip.name}.wav"
        soundfile.write(out / name, clip.audio, RATE, subtype="PCM_16")
        rows[clip.split].append((name, clip.label, clip.domain))
    labels = sorted({label for _, label, _ in rows["train"]})
    for split, table in rows.items():
        text = "".join(f"{n}\t{c}\t{d}\t{labels.index(c)}\n" for n, c, d in table)
        (out / "evaluation_setup" / f"development_{split}.txt").write_text(text)
        print(f"{out.name} {split}: {len(table)} clips")


def main() -> None:
    parser = argparse.ArgumentParser(description="Write the benchmarks.")
    parser.add_argument("out", type=Path)
    parser.add_argument("--data", type=Path, default=PUBLIC_DATA, help="the public recordings")
    arguments = parser.parse_args()
    data, out = arguments.data, arguments.out
    if missing := [name for name in FOLDERS if not (data / name).is_dir()]:
        parser.error(f"{data} lacks {', '.join(missing)}; name the public recordings with --data")
    if (out / "sounds").exists() or (out / "speakers").exists():
        parser.error(f"{out} already holds benchmarks")
    for name, source in ("sounds", sounds(data, CONDITIONS)), ("speakers", speakers(data / "fsdd")):
        write(clips := list(source), out / name)
        write(dealt(clips), out / f"{name}-dealt")
    write(sounds(data, SIX_CONDITIONS), out / "sounds-6")


if __name__ == "__main__":
    main()
