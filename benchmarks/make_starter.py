"""Train and export the starter, into the package.

python benchmarks/make_starter.py
python benchmarks/make_starter.py --validation OUT   # less fold 4 and a room, to choose settings
"""

import argparse
import csv
import shutil
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

from foil_edge.storage.writing import writing
from foil_edge.training.run_io import RUN_FORMAT
from foil_edge.training.settings import Choices, resolve

ROOT = Path(__file__).parents[1]
SETTINGS = """
[sizes]
least_steps = 3000
rows = 1600
replay_examples = 160
"""


def forget_sizes(run: Path) -> None:
    """So that teaching the starter takes no longer than teaching any `small` run."""
    with writing(RUN_FORMAT, run) as writer:
        manifest = RUN_FORMAT.read(run)
        manifest.settings = resolve(Choices())
        writer.publish(manifest)


def build(data: Path, out: Path, last_fold: int, rooms: list[str]) -> None:
    rows = [(data / "ambience" / room, "background", "train") for room in rooms]
    for path in sorted(data.glob("esc10/*/*.ogg")):
        # Listing the other folds as test clips keeps `train` from holding any out. It reads none.
        rows.append((path, path.parent.name, "train" if int(path.name[0]) <= last_fold else "test"))
    with TemporaryDirectory() as name:
        work = Path(name)
        (work / "settings.toml").write_text(SETTINGS)
        with (work / "clips.csv").open("w", newline="") as file:
            csv.writer(file).writerows([("filename", "class", "split"), *rows])
        for arguments in (
            "train clips.csv --domain ESC-10 --config settings.toml --run run",
            "export --int8 --run run --model model",
        ):
            subprocess.run(
                [sys.executable, "-m", "foil_edge", *arguments.split()], cwd=work, check=True
            )
        forget_sizes(work / "run")
        for folder in ("run", "model"):
            shutil.rmtree(out / folder, ignore_errors=True)
            shutil.copytree(work / folder, out / folder, ignore=shutil.ignore_patterns(".*"))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description="Train and export the starter.")
    parser.add_argument("--data", type=Path, default=ROOT.parent / "shared" / "data")
    parser.add_argument("--validation", type=Path, metavar="OUT")
    given = parser.parse_args()
    if given.validation:
        given.validation.mkdir(parents=True)
        build(given.data.resolve(), given.validation, 3, ["bg_noise9.wav"])
    else:
        build(
            given.data.resolve(),
            ROOT / "foil_edge" / "starter",
            4,
            ["bg_noise9.wav", "bg_noise8.wav"],
        )
