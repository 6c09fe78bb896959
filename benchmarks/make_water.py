"""Write the `water` benchmark: knocks while a tap runs.

    python benchmarks/make_water.py OUT [--fold N]

OUT/train/<class>/   dogs, knocks and pouring water
OUT/water.flac       eight taps that each run for five minutes, with a knock every 15 s

Score it with `evaluate OUT/water.flac --events OUT/water.csv`. Never choose settings on it:
`--fold` writes a second one, which listens to that fold of ESC-50 and not to folds 4 and 5.
"""

import argparse
import shutil
from itertools import cycle
from pathlib import Path

import numpy as np
import soundfile
from make_benchmarks import PUBLIC_DATA, RATE, Audio
from make_home import BLOCK, PAUSE_S, levels_db, room, sound

KNOCK, WATER = "door_wood_knock", "pouring_water"
TAPS, TAP_S, KNOCK_EVERY_S = 8, 300, 15
WATER_DB, KNOCK_DB = -32, -22  # of the loudest tenth of a second


def running(water: Audio) -> Audio:
    """Its loudest two seconds, over and over. In a whole clip, the water often stops."""
    start = np.convolve(levels_db(water), np.ones(2 * RATE // BLOCK), "valid").argmax() * BLOCK
    return np.resize(water[start:][: 2 * RATE], TAP_S * RATE)


def write(esc50: Path, train: str, test: str, out: Path) -> None:
    """`train` and `test` are folds, as digits."""
    for label in "dog", KNOCK, WATER:
        (out / "train" / label).mkdir(parents=True)
        for path in (esc50 / label).glob(f"[{train}]-*"):
            shutil.copy(path, out / "train" / label)
    knocks, taps = (sorted((esc50 / label).glob(f"[{test}]-*")) for label in (KNOCK, WATER))
    knocking = cycle([sound(path, KNOCK_DB) for path in knocks])
    audio = np.resize(room(np.random.default_rng(0)), TAPS * (TAP_S + 2 * PAUSE_S) * RATE)
    table = "start,end,class\n"
    for number, path in enumerate(taps[:: len(taps) // TAPS]):
        start = PAUSE_S + number * (TAP_S + 2 * PAUSE_S)
        audio[start * RATE :][: TAP_S * RATE] += running(sound(path, WATER_DB))
        table += f"{start},{start + TAP_S},{WATER}\n"
        for at in range(start + KNOCK_EVERY_S // 2, start + TAP_S, KNOCK_EVERY_S):
            knock = next(knocking)
            audio[at * RATE :][: len(knock)] += knock
            table += f"{at},{at + len(knock) / RATE:.2f},{KNOCK}\n"
    soundfile.write(out / "water.flac", audio.clip(-1, 1), RATE, subtype="PCM_16")
    (out / "water.csv").write_text(table)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description="Write the water benchmark.")
    parser.add_argument("out", type=Path)
    parser.add_argument("--data", type=Path, default=PUBLIC_DATA, help="the public recordings")
    parser.add_argument("--fold", choices=("1", "2", "3"), help="write a second one, for settings")
    given = parser.parse_args()
    folds = ("123".replace(given.fold, ""), given.fold) if given.fold else ("123", "45")
    write(given.data / "esc50", *folds, given.out)
