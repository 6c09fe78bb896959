"""Events in the recordings of a home, for a model and for YAMNet's own classes.

python benchmarks/home.py HOME [MODEL...] [--yamnet 0.3 0.8]

HOME is what make_home.py wrote. A model is scored by `evaluate --events`. YAMNet runs as its
makers run it, and has an event for as long as any of a class's names passes the threshold.
"""

import argparse
import csv
from collections.abc import Iterator
from dataclasses import asdict
from itertools import groupby
from pathlib import Path

import numpy as np
import soxr
from command import foil
from make_benchmarks import PUBLIC_DATA
from yamnet import Yamnet

from foil_edge.audio.decode import read_audio
from foil_edge.audio.frontend import RATE
from foil_edge.runtime.event_scoring import Detected, Sound, score_events

WITH_SOUNDS = "alone", "covered", "pairs"
WITH_NOTHING = "nothing_speech", "nothing_music", "nothing_other"
YAMNET_NAMES = {
    "cat": ["Cat", "Meow", "Caterwaul"],
    "clock_alarm": ["Alarm clock", "Alarm", "Beep, bleep"],
    "coughing": ["Cough"],
    "crying_baby": ["Baby cry, infant cry", "Crying, sobbing"],
    "dog": ["Dog", "Bark"],
    "door_wood_knock": ["Knock"],
    "glass_breaking": ["Shatter", "Glass", "Breaking"],
    "vacuum_cleaner": ["Vacuum cleaner"],
}


def yamnet_events(scores: np.ndarray, threshold: float) -> Iterator[Detected]:
    with (PUBLIC_DATA / "pretrained" / "yamnet_class_map.csv").open() as file:
        names = [row["display_name"] for row in csv.DictReader(file)]
    for label, own in YAMNET_NAMES.items():
        passing = scores[:, [names.index(name) for name in own]].max(axis=1) >= threshold
        # One patch under the threshold does not end an event, as with foil-edge's `hold_s`.
        passing[1:-1] |= passing[:-2] & passing[2:]
        for is_on, group in groupby(range(len(passing)), passing.__getitem__):
            first, *later = (patch * Yamnet.HOP_S for patch in group)
            if is_on:
                ends = first + Yamnet.PATCH_S, max([first, *later]) + Yamnet.PATCH_S
                yield Detected(ends[0], first, ends[1], label)


def yamnet_scores(home: Path, name: str, thresholds: list[float]) -> list[dict]:
    audio = read_audio(home / f"{name}.flac")
    yamnet, samples = Yamnet(), soxr.resample(audio, RATE, Yamnet.RATE)
    pieces = np.array_split(samples, len(samples) // 100_000)
    scores = np.stack([each for piece in pieces for each in yamnet.push(piece)])
    with (home / f"{name}.csv").open() as file:
        sounds = [
            Sound(float(r["start"]), float(r["end"]), r["class"]) for r in csv.DictReader(file)
        ]
    events = (yamnet_events(scores, threshold) for threshold in thresholds)
    return [asdict(score_events(each, sounds, len(audio) / RATE)) for each in events]


def print_row(title: str, scores: dict[str, dict]) -> None:
    found = ", ".join(f"{scores[name]['recall']:.1f}" for name in WITH_SOUNDS)
    delays = ", ".join(f"{scores[name]['median_delay_s'] or 0:.2f}" for name in WITH_SOUNDS)
    false = ", ".join(f"{scores[name]['false_events_per_hour']:.0f}" for name in WITH_NOTHING)
    print(f"| {title} | {found} | {delays} | {false} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description="Events in the recordings of a home.")
    parser.add_argument("home", type=Path)
    parser.add_argument("models", type=Path, nargs="*")
    parser.add_argument("--yamnet", type=float, nargs="+", default=[], metavar="THRESHOLD")
    parser.add_argument("--curve", action="store_true", help="also at other sensitivities")
    given = parser.parse_args()
    home, names = given.home, (*WITH_SOUNDS, *WITH_NOTHING)
    print("| | Found, %: alone, covered, pairs | Delay, s | False an hour: speech, music, other |")
    for model in given.models:
        scores = {
            n: foil(
                "evaluate", home / f"{n}.flac", "--events", home / f"{n}.csv", "--model", model
            )[0]
            for n in names
        }
        print_row(str(model), scores)
        for at, point in enumerate(scores["alone"]["curve"] if given.curve else []):
            moved = {
                n: score["curve"][at] | {"median_delay_s": None} for n, score in scores.items()
            }
            print_row(f"sensitivity {point['sensitivity']}", moved)
    if given.yamnet:
        by_name = {name: yamnet_scores(home, name, given.yamnet) for name in names}
        for at, threshold in enumerate(given.yamnet):
            print_row(f"YAMNet at {threshold}", {name: each[at] for name, each in by_name.items()})


if __name__ == "__main__":
    main()
