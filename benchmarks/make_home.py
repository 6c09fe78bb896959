"""Write the `home` benchmark: a few sounds to report, among much that must raise nothing.

    python benchmarks/make_home.py OUT [--data DIR]
    python benchmarks/make_home.py OUT --tuning VOICES [--fold N] [--classes SET]

OUT/train/<class>/      the clips that a user would bring. There is no `background` folder.
OUT/alone.flac          each test sound in a quiet room
OUT/covered.flac        the same, while speech or music plays
OUT/pairs.flac          two sounds of different classes at once
OUT/nothing_*.flac      speech, music and other sounds, with none of the classes

Each recording has a table of the same name, with `start`, `end` and `class`.

Never choose settings on `home`. `--tuning` writes a second home that shares no audio with its
recordings: it trains on two of ESC-50's folds 1 to 3 and listens to the third, and takes its speech
and music from the files in VOICES/speech and VOICES/music.
"""

import argparse
import shutil
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import soundfile
from make_benchmarks import PUBLIC_DATA, RATE, Audio, read

CLASSES = (
    "cat", "clock_alarm", "coughing", "crying_baby",
    "dog", "door_wood_knock", "glass_breaking", "vacuum_cleaner",
)  # fmt: skip
OTHERS = (
    "breathing", "brushing_teeth", "can_opening", "car_horn", "chirping_birds", "clapping",
    "clock_tick", "door_wood_creaks", "drinking_sipping", "footsteps", "keyboard_typing",
    "laughing", "mouse_click", "pouring_water", "rain", "snoring", "toilet_flush", "water_drops",
)  # fmt: skip
# Tuning on several sets keeps the settings from fitting eight classes.
CLASS_SETS = {
    "home": CLASSES,
    "flat": (
        "car_horn", "door_wood_creaks", "keyboard_typing", "pouring_water",
        "rooster", "siren", "sneezing", "toilet_flush",
    ),
    "cottage": (
        "can_opening", "chirping_birds", "church_bells", "clapping",
        "crow", "footsteps", "laughing", "snoring",
    ),
}  # fmt: skip
ROOM_DB, COVER_DB, PEAK_DB = -62, -34, (-35, -15)
PAUSE_S = 6
BLOCK = RATE // 10


@dataclass(frozen=True)
class Home:
    train: dict[str, list[Path]]
    test: dict[str, list[Path]]
    speech: list[Path]
    music: list[Path]
    others: list[Path]


def levels_db(audio: Audio) -> Audio:
    blocks = np.pad(audio, (0, -len(audio) % BLOCK)).reshape(-1, BLOCK)
    return 10 * np.log10((blocks**2).mean(axis=1) + 1e-20)


def sound(path: Path, peak_db: float) -> Audio:
    """Cut to the span within 25 dB of its loudest tenth of a second, and set to that level."""
    audio = read(path)
    levels = levels_db(audio)
    loud = np.flatnonzero(levels > levels.max() - 25)
    audio = audio[max(0, loud[0] - 1) * BLOCK : (loud[-1] + 2) * BLOCK]
    fade = np.minimum(1, np.minimum(np.arange(len(audio)), np.arange(len(audio))[::-1]) / 320)
    return (audio * fade * 10 ** ((peak_db - levels.max()) / 20)).astype(np.float32)


def playing(paths: Iterable[Path], level_db: float) -> Audio:
    parts = [read(path) for path in paths]
    return np.concatenate([part * 10 ** (level_db / 20) / part.std() for part in parts])


def lay_out(groups: Iterable[Sequence[tuple[str, Audio]]], pause_s: int) -> tuple[Audio, str]:
    """The sounds of a group start together."""
    parts, table, at = [], "", 0
    for group in groups:
        at += pause_s * RATE
        length = max(len(audio) for _, audio in group)
        parts.append(sum(np.pad(a, (pause_s * RATE, length - len(a))) for _, a in group))
        table += "".join(f"{at / RATE:.2f},{(at + len(a)) / RATE:.2f},{c}\n" for c, a in group)
        at += length
    return np.pad(np.concatenate(parts), (0, pause_s * RATE)), table


def room(rng: np.random.Generator) -> Audio:
    """A minute of pink noise, from 40 Hz to 7.5 kHz."""
    hz = np.fft.rfftfreq(60 * RATE, 1 / RATE)
    shape = np.where((hz > 40) & (hz < 7500), np.maximum(hz, 1) ** -0.5, 0)
    noise = np.fft.irfft(np.fft.rfft(rng.standard_normal(60 * RATE)) * shape)
    return (noise * 10 ** (ROOM_DB / 20) / noise.std()).astype(np.float32)


def write(home: Home, out: Path, seed: int = 0) -> None:
    rng = np.random.default_rng(seed)
    floor = room(rng)

    def save(name: str, audio: Audio, table: str = "") -> None:
        audio = (audio + np.resize(floor, len(audio))).clip(-1, 1)
        soundfile.write(out / f"{name}.flac", audio, RATE, subtype="PCM_16")
        (out / f"{name}.csv").write_text("start,end,class\n" + table)
        print(f"{name}: {len(audio) / RATE / 60:.0f} minutes, {len(table.splitlines())} sounds")

    for label, paths in home.train.items():
        (out / "train" / label).mkdir(parents=True)
        for path in paths:
            shutil.copy(path, out / "train" / label)

    tests = [(label, path) for label, paths in home.test.items() for path in paths]
    tests = [tests[index] for index in rng.permutation(len(tests))]
    alone, table = lay_out(([(c, sound(p, rng.uniform(*PEAK_DB)))] for c, p in tests), PAUSE_S)
    save("alone", alone, table)

    speech, music = playing(home.speech, COVER_DB), playing(home.music, COVER_DB)
    half = len(alone) // 2
    cover = np.concatenate([np.resize(speech, half), np.resize(music, len(alone) - half)])
    save("covered", alone + cover, table)

    pairs = [(a, b) for a, b in zip(tests[::2], tests[1::2], strict=False) if a[0] != b[0]]
    save("pairs", *lay_out(([(c, sound(p, -22)) for c, p in pair] for pair in pairs), PAUSE_S))

    save("nothing_speech", speech * 2)
    save("nothing_music", music * 2)
    others = [home.others[index] for index in rng.permutation(len(home.others))]
    save("nothing_other", lay_out(([("", sound(p, rng.uniform(*PEAK_DB)))] for p in others), 2)[0])


def choose(data: Path, voices: Path, classes: Sequence[str], train: str, test: str) -> Home:
    """`train` and `test` are folds of ESC-50, as digits."""

    def esc50(label: str, folds: str) -> list[Path]:
        return sorted((data / "esc50" / label).glob(f"[{folds}]-*"))

    others = [label for label in (*OTHERS, *CLASSES) if label not in classes][: len(OTHERS)]
    return Home(
        train={label: esc50(label, train) for label in classes},
        test={label: esc50(label, test) for label in classes},
        speech=sorted((voices / "speech").iterdir()),
        music=sorted((voices / "music").iterdir()),
        others=[path for label in others for path in esc50(label, test)],
    )


def main() -> None:
    parser = argparse.ArgumentParser(description="Write the home benchmark.")
    parser.add_argument("out", type=Path)
    parser.add_argument("--data", type=Path, default=PUBLIC_DATA, help="the public recordings")
    parser.add_argument("--tuning", type=Path, metavar="VOICES", help="write a second home")
    parser.add_argument(
        "--fold", choices=("1", "2", "3"), help="the one that a second home listens to"
    )
    parser.add_argument("--classes", choices=CLASS_SETS, help="those of a second home")
    arguments = parser.parse_args()
    data = arguments.data
    if arguments.tuning:
        fold, classes = arguments.fold or "3", CLASS_SETS[arguments.classes or "home"]
        home = choose(data, arguments.tuning, classes, "123".replace(fold, ""), fold)
    elif arguments.fold or arguments.classes:
        parser.error("--fold and --classes need --tuning")
    else:
        home = choose(data, data, CLASSES, "123", "45")
    write(home, arguments.out)


if __name__ == "__main__":
    main()
