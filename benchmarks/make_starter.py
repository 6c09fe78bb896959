"""Train and export the starter, into the package. starter_audio.py says how to fill DEBIAN.

python benchmarks/make_starter.py DEBIAN
python benchmarks/make_starter.py DEBIAN --validation OUT   # less fold 4 and a room, for settings
"""

import argparse
import shutil
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import torch
from command import foil
from make_benchmarks import PUBLIC_DATA
from starter_audio import Kind, kinds

from foil_edge.audio.frontend import PANNS
from foil_edge.data.dataset import BACKGROUND, Clip
from foil_edge.starter import STARTER_RUN
from foil_edge.training.data.loading import extend_classes, read_clips
from foil_edge.training.data.mel_cache import MelCache
from foil_edge.training.data.noise import music
from foil_edge.training.data.other_sounds import FIRST_SPEECH_OR_MUSIC, OtherSounds
from foil_edge.training.device import seeded
from foil_edge.training.head.examples import Examples
from foil_edge.training.incremental import NewDomain, add_domain
from foil_edge.training.replay.sketches import invert_sketches, sketch
from foil_edge.training.run import Run
from foil_edge.training.run_io import creating_run, save_run
from foil_edge.training.settings import Choices, resolve

WINDOW_S = 2.56
SIZES = {"least_steps": 3600, "rows": 1500, "replay_examples": 160}
PIECE_FRAMES = 400
REPLAY_A_KIND, REPLAY_A_CLASS, REPLAY_STEPS = 8, 4, 50
GENERATED_KINDS, TUNES_A_KIND, TUNE_STRIDE = 8, 60, 5
KEPT_EXAMPLES, KEPT_NEGATIVES = 5500, 500  # of the embedded mixtures, to keep the package small


def sounds(data: Path, last_fold: int, rooms: Sequence[str]) -> NewDomain:
    paths = [path for path in sorted(data.glob("esc10/*/*.ogg")) if int(path.name[0]) <= last_fold]
    clips = [Clip(path, path.parent.name, "ESC-10", "train") for path in paths]
    clips += [Clip(data / "ambience" / room, BACKGROUND, "ESC-10", "train") for room in rooms]
    classes = extend_classes([], clips)
    return NewDomain("ESC-10", read_clips([clips], classes, PANNS, None)[0], classes)


def in_pieces(heard: Sequence[Kind]) -> MelCache:
    """Labelled as the starter's other sounds are. Generated music comes last."""
    cache = MelCache(PANNS)
    for label, kind in enumerate(heard, FIRST_SPEECH_OR_MUSIC):
        log_mels = PANNS.log_mel(kind.audio)
        for end in range(PIECE_FRAMES, len(log_mels), PIECE_FRAMES):
            cache.add([log_mels[end - PIECE_FRAMES : end]], label, loops=True)
    rng, first = seeded(0, "tunes"), FIRST_SPEECH_OR_MUSIC + len(heard)
    for label in np.repeat(first + np.arange(GENERATED_KINDS), TUNES_A_KIND).tolist():
        cache.add([music(PANNS, PIECE_FRAMES, rng)], label, loops=True)
    return cache


def starting_points(real: MelCache, names: Sequence[str], frames: int) -> MelCache:
    """Synthetic speech and generated music, under the labels of the real kinds.

    Replay that starts from noise lacks clear harmonics. It must never start from a recording.
    """
    rng, cache = seeded(0, "starting points"), MelCache(PANNS)
    synthetic = FIRST_SPEECH_OR_MUSIC + np.flatnonzero(np.array(names) == "synthetic speech")
    is_synthetic = np.isin(real.labels, synthetic)
    for label, name in enumerate(names, FIRST_SPEECH_OR_MUSIC):
        for index in rng.choice(np.flatnonzero(is_synthetic), 2 * REPLAY_A_KIND):
            start = music(PANNS, frames, rng) if name == "music" else real.crop(index, frames, rng)
            cache.add([start], label, loops=True)
    return cache


def replayed(run: Run, clips: MelCache, real: MelCache, names: Sequence[str]) -> OtherSounds:
    """What the network synthesizes from sketches of its classes, speech and music."""
    rng, network, frames = seeded(0, "other sounds"), run.primary(), run.crop_frames
    picks = [
        (cache.window(index, frames, rng), label)
        for cache, count in ((clips.sounds, REPLAY_A_CLASS), (real, REPLAY_A_KIND))
        for label in np.unique(cache.labels).tolist()
        if label < FIRST_SPEECH_OR_MUSIC + len(names)
        for index in rng.choice(np.flatnonzero(cache.labels == label), count, replace=False)
    ]
    windows, labels = zip(*picks, strict=True)
    sketches = sketch(network, windows, torch.tensor(labels), frames)
    starts, replay = starting_points(real, names, frames), MelCache(PANNS)
    for batch in torch.arange(len(labels)).split(32):
        made = invert_sketches(network, sketches[batch], REPLAY_STEPS, starts, rng)
        for log_mels, at in zip(made, batch.tolist(), strict=True):
            replay.add([log_mels], labels[at], loops=True)
    tunes = real.subset(np.flatnonzero(real.labels >= FIRST_SPEECH_OR_MUSIC + len(names)))
    for index in range(0, len(tunes), TUNE_STRIDE):  # generated, so they can go as they are
        replay.add([tunes.window(index, frames, rng)], tunes.clips[index].label, loops=True)
    return OtherSounds.of(replay)


def to_ship(run: Run, other_sounds: OtherSounds) -> Run:
    """With replay in place of the recordings, and the sizes of any `small` run.

    A later domain makes `negatives` again from replay, so most of the real ones join `examples`.
    """
    rng = seeded(0, "kept")
    negatives = run.negatives.subset(rng.permutation(len(run.negatives)))
    rest = Examples.concatenate([run.examples, negatives.subset(slice(KEPT_NEGATIVES, None))])
    return replace(
        run,
        settings=resolve(Choices(window=run.window_s)),
        other_sounds=other_sounds,
        examples=rest.subset(np.sort(rng.permutation(len(rest))[:KEPT_EXAMPLES])),
        negatives=negatives.subset(slice(KEPT_NEGATIVES)),
    )


def write(run: Run, out: Path) -> None:
    with TemporaryDirectory() as name:
        work = Path(name)
        with creating_run(work / "run") as writer:
            save_run(run, writer)
        foil("export", "--int8", "--run", work / "run", "--model", work / "model")
        for folder in ("run", "model"):
            shutil.rmtree(out / folder, ignore_errors=True)
            shutil.copytree(work / folder, out / folder, ignore=shutil.ignore_patterns(".*"))


def build(domain: NewDomain, heard: Sequence[Kind]) -> Run:
    real, empty = in_pieces(heard), Run.empty(resolve(Choices(window=WINDOW_S, sizes=SIZES)))
    run = add_domain(replace(empty, other_sounds=OtherSounds.of(real)), domain)
    return to_ship(run, replayed(run, domain.clips, real, [kind.name for kind in heard]))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description="Train and export the starter.")
    parser.add_argument("debian", type=Path)
    parser.add_argument("--data", type=Path, default=PUBLIC_DATA)
    parser.add_argument("--validation", type=Path, metavar="OUT")
    given = parser.parse_args()
    rooms = ["bg_noise9.wav"] if given.validation else ["bg_noise9.wav", "bg_noise8.wav"]
    domain = sounds(given.data, 3 if given.validation else 4, rooms)
    write(build(domain, list(kinds(given.debian))), given.validation or STARTER_RUN.parent)
