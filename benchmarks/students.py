"""Accuracy against cost: a run and its students, all in INT8.

python benchmarks/students.py DATA RUN OUT [--widths 8 4 2]

Students and models stay in OUT, so a second run only scores and times them. For their events, give
OUT/*-model to home.py.
"""

import argparse
from pathlib import Path

from command import foil


def report(title: str, run: Path, model: Path, data: Path) -> None:
    if not model.exists():
        foil("export", "--int8", "--format", "tflite", "--run", run, "--model", model)
    (result,), (timing,) = foil("evaluate", data, "--model", model), foil("bench", "--model", model)
    step_ms = sum(expert["p50_ms"] for expert in timing["experts"])
    size_mb = sum(expert["size_bytes"] for expert in timing["experts"]) / 1e6
    macro = result["mean"]["macro"]
    print(
        f"{title:<10}{macro:6.1f}% mean macro{step_ms:8.3f} ms a step{size_mb:7.2f} MB", flush=True
    )


def main() -> None:
    parser = argparse.ArgumentParser(description="Accuracy against cost, for students of a run.")
    for name in "data", "run", "out":
        parser.add_argument(name, type=Path)
    parser.add_argument("--widths", type=int, nargs="+", default=[8, 4, 2])
    given = parser.parse_args()
    report("teacher", given.run, given.out / "teacher-model", given.data)
    for width in given.widths:
        student = given.out / f"width-{width}"
        if not (student / "run.json").exists():
            foil("distill", given.data, "--run", given.run, "--width", width, "--out", student)
        report(f"width {width}", student, given.out / f"width-{width}-model", given.data)


if __name__ == "__main__":
    main()
