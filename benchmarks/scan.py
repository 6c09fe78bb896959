"""`foil-edge scan` beside a plain YAMNet script, on hours of 48 kHz FLAC. Linux only.

python benchmarks/scan.py RECORDING [--hours 10] [--files 10] [--model base]

RECORDING is repeated to fill the hours: make_home.py's nothing_other.flac is a busy one. Every
case is a fresh process that may use all cores. Times include its start, and memory is the peak of
its largest process.
"""

import argparse
import os
from multiprocessing import Pool
from pathlib import Path
from tempfile import TemporaryDirectory

os.environ["OPENBLAS_NUM_THREADS"] = "1"

import numpy as np
import soundfile
import soxr
from command import cost
from yamnet import Yamnet

RATE = 48_000
CORES = len(os.sched_getaffinity(0))


def write_files(recording: Path, folder: Path, hours: float, count: int) -> None:
    """Copies of one file, since ten hours of FLAC take longer to encode than to scan."""
    left = round(hours * 3600 * RATE / count)
    with soundfile.SoundFile(folder / "0.flac", "w", RATE, 1, "PCM_16") as file:
        while left:
            resampler = soxr.ResampleStream(soundfile.info(recording).samplerate, RATE, 1)
            for block in soundfile.blocks(recording, 1 << 20, dtype="float32", always_2d=True):
                samples = resampler.resample_chunk(block.mean(axis=1))[:left]
                file.write(samples.clip(-1, 1))
                left -= len(samples)
    for number in range(1, count):
        (folder / f"{number}.flac").hardlink_to(folder / "0.flac")


def yamnet_file(path: Path, hop_frames: int) -> int:
    """How many patches have a class that passes 0.3."""
    yamnet, resampler = Yamnet(), soxr.ResampleStream(RATE, Yamnet.RATE, 1)
    yamnet.HOP_FRAMES = hop_frames
    blocks = soundfile.blocks(path, 2 * RATE, dtype="float32")
    return sum(np.max(s) >= 0.3 for b in blocks for s in yamnet.push(resampler.resample_chunk(b)))


def measure(name: str, command: list[object], audio_s: float) -> None:
    wall_s, cpu_s, peak_mb = cost(command)
    figures = f"{audio_s / wall_s:,.0f} | {1000 * cpu_s / audio_s:.2f} | {peak_mb:.0f}"
    print(f"| {name} | {figures} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("recording", type=Path)
    parser.add_argument("--hours", type=float, default=10)
    parser.add_argument("--files", type=int, default=10)
    parser.add_argument("--model", default="base")
    parser.add_argument("--yamnet", type=int, metavar="HOP_FRAMES", help="be the YAMNet script")
    given = parser.parse_args()
    if given.yamnet:
        with Pool(CORES) as pool:
            pool.starmap(yamnet_file, [(p, given.yamnet) for p in given.recording.iterdir()], 1)
        return
    with TemporaryDirectory() as name:
        audio, audio_s = Path(name) / "audio", given.hours * 3600
        audio.mkdir()
        write_files(given.recording, audio, given.hours, given.files)
        print(f"| On {CORES} cores | Times real time | CPU ms a second of audio | Peak MB |")
        print("|---|---|---|---|")
        scan = ["-m", "foil_edge", "scan", "--model", given.model, "--out", Path(name) / "out.csv"]
        measure("`scan`, every 0.32 s", [*scan, audio], audio_s)
        measure("`scan`, one of the files", [*scan, audio / "0.flac"], audio_s / given.files)
        for hop_frames in 32, Yamnet.HOP_FRAMES:
            command = [__file__, audio, "--yamnet", hop_frames]
            measure(f"YAMNet, every {hop_frames / 100} s", command, audio_s)


if __name__ == "__main__":
    main()
