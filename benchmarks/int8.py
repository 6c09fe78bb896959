"""INT8 against float on a dataset's test clips, by what the model was calibrated on.

python benchmarks/int8.py DATA RUN [--calibration replay audio noise]

`audio` is the training clips. `noise` is white noise at several levels.
"""

import argparse
import shutil
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from command import foil

from foil_edge.audio.frontend import RATE
from foil_edge.audio.wav import write_wav
from foil_edge.data.layouts import read_dataset
from foil_edge.runtime.evaluation import summarize


def main() -> None:
    parser = argparse.ArgumentParser(description="INT8 against float on the test clips.")
    parser.add_argument("data", type=Path)
    parser.add_argument("run", type=Path)
    parser.add_argument("--calibration", nargs="+", default=["replay", "audio", "noise"])
    given = parser.parse_args()
    dataset = read_dataset(given.data)
    clips = dataset.select(split="test")

    def classify(*flags: object) -> tuple[list[str], np.ndarray, float]:
        lines = foil("classify", *(clip.path for clip in clips), *flags)
        labels = [max(line["scores"], key=line["scores"].get) for line in lines]
        return (
            labels,
            np.array([[*line["scores"].values()] for line in lines]),
            summarize(clips, labels).mean["macro"],
        )

    labels, scores, macro = classify("--run", given.run)
    print(f"float: mean macro accuracy {macro:.2f}")
    with TemporaryDirectory() as name:
        work = Path(name)
        (work / "audio").mkdir()
        for number, clip in enumerate(dataset.select(split="train")):
            shutil.copy(clip.path, work / "audio" / f"{number:06}{clip.path.suffix}")
        for number, level in enumerate(np.geomspace(1e-3, 0.3, 64)):
            write_wav(
                work / "noise" / f"{number}.wav",
                np.random.default_rng(number).normal(0, level, 4 * RATE),
            )
        for source in given.calibration:
            flags = [] if source == "replay" else ["--calibration-audio", work / source]
            foil("export", "--int8", "--run", given.run, "--model", work / "model", *flags)
            for backend in "litert", "onnx":
                ours, our_scores, macro = classify("--model", work / "model", "--backend", backend)
                same, gaps = (
                    100 * np.mean(np.array(ours) == labels),
                    np.abs(our_scores - scores).max(1),
                )
                print(f"{source}, {backend}: {macro:.2f}, the same class on {same:.1f}%, ", end="")
                print(
                    f"probabilities off by {gaps.mean():.4f} a clip and {gaps.max():.3f} at worst",
                    flush=True,
                )


if __name__ == "__main__":
    main()
