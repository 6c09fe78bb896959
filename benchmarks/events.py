"""The starter's events in continuous audio.

python benchmarks/events.py OUT
python benchmarks/events.py OUT --model M --fold 4 --rooms bg_noise8.wav --voices V

The second is for choosing settings. V/speech and V/music then stand in for the test recordings.

Streams of ESC-10 clips between stretches of quiet rooms that the starter never heard; those rooms
and silence alone; a steady hum; speech and music; and loud ambience, before and after teaching the
first half of each file.
"""

import argparse
import csv
import json
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import soundfile
import soxr
from command import foil
from make_home import playing

from foil_edge import Event, Listener, Model
from foil_edge.audio.decode import read_audio
from foil_edge.audio.frontend import RATE, Floats
from foil_edge.starter import STARTER_MODEL

DATA = Path(__file__).parents[2] / "shared" / "data"
TRAINED_ROOMS = ("bg_noise8.wav", "bg_noise9.wav")
GAP_S = 8
LOUD_S = 600
PLAYING_DB, HUM_DB = -28, (-60, -50, -40, -30)


def looped(audio: Floats, samples: int) -> Floats:
    """Forwards and then backwards, so that no join clicks."""
    return np.resize(np.concatenate([audio, audio[::-1]]), samples)


def hums(room: Floats) -> Floats:
    """A minute of mains hum at each frequency and level, over a room."""
    time_s, overtones = np.arange(RATE) / RATE, np.arange(1, 9)[:, None]
    waves = [(np.sin(2 * np.pi * hz * overtones * time_s) / overtones).sum(0) for hz in (50, 60)]
    parts = [np.tile(w / w.std(), 60) * 10 ** (level / 20) for w in waves for level in HUM_DB]
    return np.concatenate(parts, dtype=np.float32) + looped(room, len(parts) * 60 * RATE)


def stream(clips: Sequence[Path], rooms: Sequence[Floats]) -> tuple[Floats, list[tuple]]:
    """Each room runs under its share of the clips. A sound spans what is near its peak."""
    order, parts, sounds = np.random.default_rng(0).permutation(len(clips)), [], []
    for room, share in zip(rooms, np.array_split(order, len(rooms)), strict=True):
        before, track = sum(map(len, parts)), [np.zeros(GAP_S * RATE, np.float32)]
        for index in share:
            audio, at = read_audio(clips[index]), before + sum(map(len, track))
            loud = np.flatnonzero(np.abs(audio) >= np.abs(audio).max() / 10)
            sounds.append(((at + loud[0]) / RATE, (at + loud[-1]) / RATE, clips[index].parent.name))
            track += [audio, np.zeros(GAP_S * RATE, np.float32)]
        joined = np.concatenate(track)
        parts.append(joined + looped(room, len(joined)))
    return np.concatenate(parts), sounds


def score(model: Path, out: Path, name: str, audio: Floats, sounds: Sequence[tuple] = ()) -> dict:
    soundfile.write(out / f"{name}.wav", audio, RATE, "FLOAT")
    with (out / f"{name}.csv").open("w", newline="") as file:
        csv.writer(file).writerows([("start", "end", "class"), *sounds])
    (result,) = foil(
        "evaluate", out / f"{name}.wav", "--events", out / f"{name}.csv", "--model", model
    )
    figures = {key: value for key, value in result.items() if key not in ("classes", "curve")}
    print(f"{name:<32}", json.dumps(figures), flush=True)
    return result


def events(model: Model, audio: Floats, every_hop: bool) -> list[tuple[str, float]]:
    messages = Listener(model, scores=every_hop).push(audio)
    return [(each.label, each.start) for each in messages if isinstance(each, Event)]


def loud_ambience(data: Path, out: Path, model: Path, quiet: tuple[Floats, list[tuple]]) -> None:
    """False events on each file's second half, looped, before and after teaching the first."""
    (out / "ambience" / "background").mkdir(parents=True)
    unheard = {}
    for path in sorted(data.glob("ambience/*.mp3")):
        first, second = np.array_split(read_audio(path), 2)
        soundfile.write(out / "ambience" / "background" / f"{path.stem}.wav", first, RATE, "FLOAT")
        unheard[path.stem] = looped(second, LOUD_S * RATE)
    start = "--from", model.parent / "run", "--force"  # some of them conflict with its classes
    foil("train", out / "ambience", "--domain", "loud", *start, "--run", out / "run")
    foil("export", "--int8", "--run", out / "run", "--model", out / "model")
    for when, folder in ("before", model), ("after", out / "model"):
        for name, audio in unheard.items():
            score(folder, out, f"{when}-{name}", audio)
    score(out / "model", out, "after-sounds", *quiet)


def main() -> None:
    parser = argparse.ArgumentParser(description="The starter's events in continuous audio.")
    parser.add_argument("out", type=Path)
    parser.add_argument("--data", type=Path, default=DATA)
    parser.add_argument("--model", type=Path, default=STARTER_MODEL)
    parser.add_argument("--fold", type=int, default=5)
    parser.add_argument("--rooms", nargs="+")
    parser.add_argument("--voices", type=Path, help="has speech/ and music/; by default --data")
    given = parser.parse_args()
    data, out = given.data, given.out
    out.mkdir(parents=True)
    names = given.rooms or [
        p.name for p in sorted(data.glob("ambience/*.wav")) if p.name not in TRAINED_ROOMS
    ]
    rooms = {name: read_audio(data / "ambience" / name) for name in names}
    audio, sounds = stream(sorted(data.glob(f"esc10/*/{given.fold}-*.ogg")), list(rooms.values()))

    score(given.model, out, "sounds", audio, sounds)
    phone = soxr.resample(soxr.resample(audio, RATE, 8000), 8000, RATE)
    score(given.model, out, "sounds-at-8-kHz", phone, sounds)
    score(given.model, out, "silence", np.zeros(60 * RATE, np.float32))
    for name, room in rooms.items():
        score(given.model, out, Path(name).stem, looped(room, 60 * RATE))
    room = next(iter(rooms.values()))
    score(given.model, out, "hum", hums(room))
    for kind in "speech", "music":
        heard = playing(sorted(((given.voices or data) / kind).iterdir()), PLAYING_DB)
        score(given.model, out, kind, heard + looped(room, len(heard)))
    resting, awake = (events(Model(given.model), audio, every_hop) for every_hop in (False, True))
    print(f"Resting: {len(set(awake) - set(resting))} of {len(awake)} events lost or moved.")
    if not given.rooms:
        loud_ambience(data, out, given.model, (audio, sounds))


if __name__ == "__main__":
    main()
