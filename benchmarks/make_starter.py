"""Train and export the starter, into the package. starter_audio.py says how to fill DEBIAN.

python benchmarks/make_starter.py DEBIAN
python benchmarks/make_starter.py DEBIAN --validation OUT   # less fold 4 and a room, for settings
"""

import argparse
import shutil
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import torch
from command import foil
from make_benchmarks import PUBLIC_DATA
from starter_audio import Kind, kinds

from foil_edge.audio.frontend import PANNS, Floats
from foil_edge.data.dataset import BACKGROUND, Clip
from foil_edge.runtime.head import concatenate
from foil_edge.starter import STARTER_RUN
from foil_edge.training.data.loading import extend_classes, read_clips
from foil_edge.training.data.mel_cache import MelCache
from foil_edge.training.data.other_sounds import FIRST_SPEECH_OR_MUSIC, OtherSounds
from foil_edge.training.data.synthesis import music, synthesize
from foil_edge.training.device import seeded
from foil_edge.training.head.detection import float_embedder, with_detectors
from foil_edge.training.head.examples import Examples, replay_negatives
from foil_edge.training.incremental import NewDomain, add_domain
from foil_edge.training.negatives import stored_sounds
from foil_edge.training.replay.sketches import invert_sketches, sketch
from foil_edge.training.run import Run
from foil_edge.training.run_io import creating_run, save_run
from foil_edge.training.settings import Choices, resolve

WINDOW_S = 2.56
SIZES = {"least_steps": 3600, "rows": 1500, "replay_examples": 160}
PIECE_FRAMES = 400
STORED = {"speech": 9, "music": 6, "synthetic speech": 20, "tunes": 12}  # log-mels of each kind
STORED_A_CLASS, REPLAY_STEPS = 3, 60
GENERATED_KINDS, TUNES_A_KIND = 8, 60
KEPT_EXAMPLES, KEPT_NEGATIVES = 4500, 500  # of the embedded mixtures, to keep the package small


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
        cache.add([synthesize(music, PANNS, PIECE_FRAMES, rng)], label, loops=True)
    return cache


def _windows(
    cache: MelCache, labels: Iterable[int], count: int, frames: int
) -> list[tuple[Floats, int]]:
    """So many of each label."""
    rng = seeded(0, "windows", count)
    return [
        (cache.window(index, frames, rng), label)
        for label in labels
        for index in np.resize(rng.permutation(np.flatnonzero(cache.labels == label)), count)
    ]


def _cache(windows: Iterable[tuple[Floats, int]]) -> MelCache:
    cache = MelCache(PANNS)
    for log_mels, label in windows:
        cache.add([log_mels], label, loops=True)
    return cache


def to_store(run: Run, clips: MelCache, heard: MelCache, names: Sequence[str]) -> OtherSounds:
    """Replay of what was recorded. What a synthesizer made is stored as it is."""
    rng, network, frames = seeded(0, "other sounds"), run.primary(), run.crop_frames
    labels = defaultdict(list)
    for label, name in enumerate([*names, *["tunes"] * GENERATED_KINDS], FIRST_SPEECH_OR_MUSIC):
        labels[name].append(label)
    made = {name: _windows(heard, labels[name], STORED[name], frames) for name in STORED}
    recorded = _windows(clips, range(len(run.classes)), STORED_A_CLASS, frames)
    windows, kinds = zip(*recorded, *made["speech"], *made["music"], strict=True)
    sketches = sketch(network, windows, torch.tensor(kinds), frames)
    # Replay that starts from noise lacks clear harmonics. It must never start from a recording.
    starts = _cache(
        (log_mels, label)
        for name, like in (("speech", "synthetic speech"), ("music", "tunes"))
        for label in labels[name]
        for log_mels, _ in made[like]
    )
    replay = []
    for batch in torch.arange(len(kinds)).split(32):
        replay += invert_sketches(network, sketches[batch], REPLAY_STEPS, starts, rng)
    stored = [*zip(replay, kinds, strict=True), *made["synthetic speech"], *made["tunes"]]
    return OtherSounds.of(_cache(stored))


def with_more_negatives(run: Run) -> Run:
    """False events come from the rare windows, so the detectors must see many."""
    frames, rng = run.window_frames, seeded(0, "more negatives")
    embed = float_embedder(run.networks[run.system.networks[0]], frames)
    more = replay_negatives(stored_sounds(run), frames, lambda x: concatenate([embed(x)]), rng, 2)
    return with_detectors(replace(run, negatives=Examples.concatenate([run.negatives, more])))


def to_ship(run: Run, stored: OtherSounds) -> Run:
    """With replay in place of the recordings, and the sizes of any `small` run.

    A later domain makes `negatives` again from replay, so most of the real ones join `examples`.
    """
    rng = seeded(0, "kept")
    negatives = run.negatives.subset(rng.permutation(len(run.negatives)))
    rest = Examples.concatenate([run.examples, negatives.subset(slice(KEPT_NEGATIVES, None))])
    return replace(
        run,
        settings=resolve(Choices(window=run.window_s)),
        other_sounds=stored,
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
    run = with_more_negatives(add_domain(replace(empty, other_sounds=OtherSounds.of(real)), domain))
    return to_ship(run, to_store(run, domain.clips, real, [kind.name for kind in heard]))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description="Train and export the starter.")
    parser.add_argument("debian", type=Path)
    parser.add_argument("--data", type=Path, default=PUBLIC_DATA)
    parser.add_argument("--validation", type=Path, metavar="OUT")
    given = parser.parse_args()
    rooms = ["bg_noise9.wav"] if given.validation else ["bg_noise9.wav", "bg_noise8.wav"]
    domain = sounds(given.data, 3 if given.validation else 4, rooms)
    write(build(domain, list(kinds(given.debian))), given.validation or STARTER_RUN.parent)
