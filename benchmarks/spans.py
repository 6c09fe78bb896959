"""Training on a recording with its table, against training on the same spans cut out.

python benchmarks/spans.py HOME      # after `foil-edge pull`

Both learn HOME/alone.flac. They are scored on the clips in HOME/train, which neither has heard,
and on the events in HOME/covered.flac, which has the same sounds under speech and music.
"""

import csv
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import soundfile
from command import foil


def cut_out(recording: Path, folder: Path) -> None:
    samples, rate = soundfile.read(recording, dtype="int16")
    with recording.with_suffix(".csv").open() as file:
        for number, row in enumerate(csv.DictReader(file)):
            first, last = (round(float(row[column]) * rate) for column in ("start", "end"))
            (folder / row["class"]).mkdir(parents=True, exist_ok=True)
            soundfile.write(folder / row["class"] / f"{number}.wav", samples[first:last], rate)


def main(home: Path) -> None:
    print("| Trained on | Clips, macro % | Covered sounds found, % |\n|---|---|---|")
    with TemporaryDirectory() as name:
        work = Path(name)
        cut_out(home / "alone.flac", work / "cut")
        for data in home / "alone.csv", work / "cut":
            run, model = work / f"{data.stem}-run", work / f"{data.stem}-model"
            foil("train", data, "--from", "base", "--run", run)
            foil("export", "--int8", "--run", run, "--model", model)
            (clips,) = foil("evaluate", home / "train", "--model", model)
            table = "--events", home / "covered.csv"
            (events,) = foil("evaluate", home / "covered.flac", *table, "--model", model)
            print(f"| {data.name} | {clips['mean']['macro']:.1f} | {events['recall']:.1f} |")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
