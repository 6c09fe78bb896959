"""Write the stored run and models that every later release must open.

    PYTHONPATH=tests python -m storage.make_fixtures

Run it once, when a format gets a new version. What it wrote is never written again.
"""

import json
import shutil
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from storage.smallest import DOMAINS, FIXTURES, SETTINGS, command, train, write_data

from foil_edge.audio.frontend import PANNS, RATE
from foil_edge.runtime.manifest import MODEL_FORMAT
from foil_edge.runtime.model import Model
from foil_edge.runtime.stream import Stream
from foil_edge.training.run import FloatScorer
from foil_edge.training.run_io import RUN_FORMAT, load_run

# Enough for scores that a mixed-up classifier would not give by chance.
LONGER = SETTINGS.replace("steps = 12", "steps = 120").replace("epochs = 5", "epochs = 100")


def signal():
    """Log-mels of two tones with a tremolo, over faint noise that every NumPy draws alike."""
    time_s = np.arange(round(0.64 * RATE)) / RATE
    tones = np.sin(2 * np.pi * 2300 * time_s) + np.sin(2 * np.pi * 4600 * time_s)
    noise = np.random.RandomState(0).normal(size=len(time_s))
    return PANNS.log_mel(0.1 * tones * np.sin(2 * np.pi * 3 * time_s) ** 2 + 1e-3 * noise)


def scores(folder):
    """The embeddings, streamed by a model; then probabilities and presence, from them and whole."""
    window = signal()
    if RUN_FORMAT.holds(folder):
        scorer = FloatScorer(load_run(folder))
        embeddings = scorer.embed(window)
    else:
        scorer = Model(folder)
        stream = Stream(scorer)
        embeddings = [stream.step(hop) for hop in np.split(window[:-1], 2)][-1]
    return {
        "embeddings": np.concatenate(embeddings).tolist(),
        "from_embeddings": np.append(*scorer.predict(embeddings)).tolist(),
        "window": np.append(*scorer.score(window)).tolist(),
    }


def main():
    out = FIXTURES / f"v{max(RUN_FORMAT.version, MODEL_FORMAT.version)}"
    if out.exists():
        raise SystemExit(f"{out} exists, and stands for what users have stored. Leave it.")
    with TemporaryDirectory() as temporary:
        work = Path(temporary)
        run = work / "run"
        # To stay small, the ONNX model is of the first domain alone.
        for domain, model, form in zip(
            DOMAINS, ("onnx-model", "model"), ("onnx", "tflite"), strict=False
        ):
            train(write_data(work / "data", [domain]), run, settings=LONGER)
            command("export", "--run", run, "--model", work / model, "--format", form)
        names = "run", "model", "onnx-model"
        for name in names:
            shutil.copytree(work / name, out / name, ignore=shutil.ignore_patterns(".*"))
    expected = {name: scores(out / name) for name in names}
    (out / "scores.json").write_text(json.dumps(expected) + "\n")


if __name__ == "__main__":
    main()
