"""Time and peak memory of the commands and Python calls, on small and large inputs. Linux only.

python benchmarks/scale.py SOUNDS      # the `sounds` benchmark's folder, after `foil-edge pull`
"""

import argparse
import csv
import shutil
from itertools import product
from pathlib import Path
from tempfile import TemporaryDirectory, mkdtemp

import numpy as np
import soundfile
from command import cost

from foil_edge.audio.decode import read_audio
from foil_edge.audio.frontend import RATE
from foil_edge.audio.wav import write_wav
from foil_edge.data.dataset import Clip
from foil_edge.data.layouts import read_dataset
from foil_edge.storage.home import base_folder

API = """
import sys, foil_edge
call, folder, *paths = sys.argv[1:]
if call == "teach":
    foil_edge.teach(*paths, folder, force=True)
elif call == "scan":
    list(foil_edge.scan(paths, foil_edge.Model(folder)))
else:
    model = foil_edge.Model(folder)
    for path in paths:
        model.classify(path) if call == "classify" else foil_edge.embeddings(path, model)
"""


def timed(title: str, work: Path, *arguments: object, api: bool = False) -> None:
    start = ("-c", API) if api else ("-m", "foil_edge")
    wall_s, cpu_s, peak_mb = cost([*start, *arguments], work)
    print(f"{title:<44}{wall_s:8.2f} s{cpu_s:8.2f} CPU s{peak_mb:7.0f} MB", flush=True)


def table(work: Path, clips: list[Clip], copies: int, domains: int | None = None) -> Path:
    """Each copy is a little quieter, so it is a new clip. They are dealt into any `domains`."""
    folder, rows = Path(mkdtemp(dir=work)), [("filename", "class", "domain", "split")]
    for number, (copy, clip) in enumerate(product(range(copies), clips)):
        write_wav(folder / f"{number}.wav", read_audio(clip.path) * 0.95**copy)
        domain = f"D{number % domains}" if domains else clip.domain
        rows.append((f"{number}.wav", clip.label, domain, clip.split))
    with (folder / "clips.csv").open("w", newline="") as file:
        csv.writer(file).writerows(rows)
    return folder / "clips.csv"


def hearing(work: Path, model: Path, clips: list[Clip]) -> None:
    def both(size: str, *files: object) -> None:
        for command in "classify", "scan":
            timed(f"{command}, {size}", work, command, "--model", model, *files)
        for call in "classify", "scan", "embeddings":
            timed(f"{call}(), {size}", work, call, model, *files, api=True)

    both("1 clip", clips[0].path)
    both(f"{len(clips)} clips", *(clip.path for clip in clips))
    minute = np.concatenate([read_audio(clip.path) for clip in clips[::20]])[: 60 * RATE]
    for minutes in 1, 180:
        with soundfile.SoundFile(work / "long.wav", "w", RATE, 1, "PCM_16") as file:
            for _ in range(minutes):
                file.write(minute)
        timed(f"listen, {minutes} minutes", work, "listen", "--model", model, "--input", "long.wav")
        both(f"{minutes} minutes", "long.wav")


def learning(work: Path, data: Path, size: str) -> None:
    run, model = ("--run", data.parent / "run"), ("--model", data.parent / "model")
    timed(f"train, {size}", work, "train", data, *run, "--from", "base", "--force")
    timed(f"train again, {size}", work, "train", data, *run)
    timed(f"export, {size}", work, "export", "--int8", *run, *model)
    timed(f"evaluate, {size}", work, "evaluate", data, *model)
    timed(f"report, {size}", work, "report", data, *run, *model, "--out", data.parent / "r.html")
    timed(f"info, {size}", work, "info", run[1])


def teaching(work: Path, base: Path, clips: list[Clip], copies: int) -> None:
    data, size = table(work, clips, copies), f"{copies * len(clips)} clips"
    first, second = (shutil.copytree(base, data.parent / name) for name in ("first", "second"))
    timed(f"teach, {size}", work, "teach", data, "--model", first, "--force")
    timed(f"teach(), {size}", work, "teach", second, data, api=True)
    timed(f"teach again, {size}", work, "teach", data, "--model", first)
    timed(
        f"classes rename, {size}", work, "classes", "rename", clips[0].label, "x", "--model", first
    )
    timed(f"undo, {size}", work, "undo", "--model", first)


def main() -> None:
    parser = argparse.ArgumentParser(description="The commands on small and large inputs.")
    parser.add_argument("sounds", type=Path)
    sounds, base = parser.parse_args().sounds.resolve(), base_folder("model")
    dataset = read_dataset(sounds)
    clips, training = dataset.clips, dataset.select(split="train")
    with TemporaryDirectory(dir=sounds.parent) as name:
        work = Path(name)
        timed("--help", work, "--help")
        timed("bench", work, "bench", "--model", base)
        timed("simulate", work, "simulate", "--board", "pi4", "--model", base)
        hearing(work, base, clips)
        teaching(work, base, [clip for clip in training if clip.label == training[0].label][:5], 1)
        teaching(work, base, training, 5)
        for copies, domains in (1, None), (10, None), (1, 12):
            size = f"{copies * len(training)} clips, {domains or 3} domains"
            learning(work, table(work, clips, copies, domains), size)


if __name__ == "__main__":
    main()
