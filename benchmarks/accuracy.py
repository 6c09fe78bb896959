"""Clip accuracy from the base, beside YAMNet with a fitted classifier and training from scratch.

python benchmarks/accuracy.py BENCHMARKS OUT [--only base yamnet scratch] [--data esc50 ...]

BENCHMARKS is what make_benchmarks.py wrote. The base must have been pulled. foil-edge's figures
are macro accuracy in INT8, through the commands. Runs stay in OUT, so it goes on after a stop.
"""

import argparse
import csv
import time
from collections.abc import Iterator
from functools import cache
from pathlib import Path
from statistics import fmean

import numpy as np
from command import foil
from make_benchmarks import PUBLIC_DATA
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from yamnet import Yamnet

from foil_edge.audio.decode import read_audio
from foil_edge.data.layouts import read_dataset
from foil_edge.runtime.evaluation import summarize

FEW = 5


def write_table(path: Path, rows: list[tuple]) -> Path:
    with path.open("w", newline="") as file:
        csv.writer(file).writerows([("filename", "class", "domain", "split"), *rows])
    return path


def esc50(out: Path, clips_a_class: int | None) -> Iterator[Path]:
    """A table for each fold. A few clips are drawn from different recordings."""
    for fold in "12345":
        rows, rng = [], np.random.default_rng(int(fold))
        for folder in sorted((PUBLIC_DATA / "esc50").glob("*/")):
            paths = sorted(folder.iterdir())
            train = [path for path in paths if path.name[0] != fold]
            if clips_a_class:
                recordings = list({path.name.split("-")[1]: path for path in train}.values())
                train = rng.permutation(recordings)[:clips_a_class]
            rows += [(path, folder.name, "esc50", "train") for path in train]
            rows += [(p, folder.name, "esc50", "test") for p in paths if p.name[0] == fold]
        yield write_table(out / f"esc50-{clips_a_class or 'all'}-{fold}.csv", rows)


def relabelled(out: Path, data: Path, name: str, domain_of) -> Path:
    """The same clips, in other training domains."""
    clips = read_dataset(data).clips
    rows = [
        (c.path, c.label, domain_of(at) if c.split == "train" else c.domain, c.split)
        for at, c in enumerate(clips)
    ]
    return write_table(out / f"{name}.csv", rows)


def tables(name: str, benchmarks: Path, out: Path) -> list[Path]:
    if name in ("esc50", "esc50-few"):
        return list(esc50(out, FEW if name == "esc50-few" else None))
    if name == "esc50-12":  # the first fold's training clips, dealt into twelve domains
        return [relabelled(out, next(esc50(out, None)), name, lambda at: f"D{at % 12 + 1}")]
    if name.endswith("-at-once"):
        return [relabelled(out, benchmarks / name.removesuffix("-at-once"), name, lambda _: "all")]
    return [benchmarks / name]


def ours(data: Path, out: Path, start: str) -> float:
    run, model = (out / f"{data.stem}-{start}-{kind}" for kind in ("run", "model"))
    window = ["--window", 1.28] if "speakers" in data.stem and start == "scratch" else []
    if not (model / "model.json").exists():
        began = time.perf_counter()
        foil("train", data, "--run", run, "--from", start, *window)
        foil("export", "--int8", "--run", run, "--model", model)
        print(f"  {data.stem}: trained and exported in {time.perf_counter() - began:.1f} s")
    return foil("evaluate", data, "--model", model)[0]["mean"]["macro"]


@cache
def yamnet() -> Yamnet:
    return Yamnet(keeps_embeddings=True)


@cache
def yamnet_embedding(path: Path) -> np.ndarray:
    """The mean over half-overlapping windows, as in its makers' recipe for transfer learning."""
    return yamnet().embeddings(read_audio(path)).mean(axis=0)


def theirs(data: Path) -> float:
    """It sees every domain's training clips at once."""
    train, test = (read_dataset(data).select(split=split) for split in ("train", "test"))
    classifier = make_pipeline(StandardScaler(), LogisticRegression(C=0.03, max_iter=1000))
    classifier.fit([yamnet_embedding(c.path) for c in train], [c.label for c in train])
    chosen = classifier.predict([yamnet_embedding(clip.path) for clip in test])
    return summarize(test, chosen.tolist()).mean["macro"]


def main() -> None:
    parser = argparse.ArgumentParser(description="Clip accuracy beside YAMNet.")
    parser.add_argument("benchmarks", type=Path)
    parser.add_argument("out", type=Path)
    parser.add_argument("--only", nargs="+", default=["base", "yamnet", "scratch"])
    parser.add_argument(
        "--data",
        nargs="+",
        default=["esc50", "esc50-few", "sounds", "speakers"],
        help="also: esc50-12, sounds-6, and sounds-at-once or the like",
    )
    parser.add_argument("--folds", type=int, nargs="+", default=[1, 2, 3, 4, 5], help="of esc50")
    given = parser.parse_args()
    given.out.mkdir(parents=True, exist_ok=True)
    for name in given.data:
        each = tables(name, given.benchmarks, given.out)
        each = [each[fold - 1] for fold in given.folds] if len(each) > 1 else each
        for system in given.only:
            scores = [theirs(t) if system == "yamnet" else ours(t, given.out, system) for t in each]
            listed = " ".join(f"{score:.1f}" for score in scores)
            print(f"{name:<18}{system:<9}{fmean(scores):6.2f}  ({listed})", flush=True)


if __name__ == "__main__":
    main()
