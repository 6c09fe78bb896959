"""Teaching on the device: what it gains, what it costs, and what it keeps.

python benchmarks/teach.py HOME WORK [--only new cost false ambience rooms]

HOME is what make_home.py wrote, and the base must have been pulled. WORK keeps the trained models.
Teaching changes no network, so each recording is embedded once, with no resting in quiet.
"""

import argparse
import csv
import os
import shutil
import time
from functools import cache
from pathlib import Path

import numpy as np
from command import cost, foil
from events import looped
from home import WITH_NOTHING, WITH_SOUNDS
from make_benchmarks import PUBLIC_DATA

from foil_edge import Event, Model, Rules
from foil_edge.appliance.saver import LEAD_S, LONGEST_S
from foil_edge.audio.decode import read_audio
from foil_edge.audio.frontend import RATE, Floats
from foil_edge.audio.wav import write_wav
from foil_edge.runtime.event_scoring import Detected, EventScore, Sound, score_events
from foil_edge.runtime.events import EventDetector
from foil_edge.runtime.stream import Stream
from foil_edge.starter import STARTER_MODEL
from foil_edge.teaching import teach

Hops = list[list[Floats]]
PARTS = "false", "new", "rooms", "ambience", "cost"


def embedded(model: Model, audio: Floats) -> Hops:
    stream, log_mels = Stream(model), model.front_end.log_mel(audio)
    ends = range(stream.hop_frames, len(log_mels) + 1, stream.hop_frames)
    return [stream.step(log_mels[end - stream.hop_frames : end]) for end in ends]


def detected(model: Model, hops: Hops) -> list[Detected]:
    detector, raised, events = EventDetector(model.head, Rules(), model.hop_s), {}, []
    times = [round((at + 1) * model.hop_s, 3) for at in range(len(hops))]
    messages = [
        (t, m)
        for t, hop in zip(times, hops, strict=True)
        for m in detector.step(t, model.logits(hop))
    ]
    for time_s, each in messages + [(times[-1], end) for end in detector.tracker.reset()]:
        if isinstance(each, Event):
            raised[each.label] = time_s
        else:
            events.append(Detected(raised[each.label], each.start, each.end, each.label))
    return events


def fresh(folder: Path, source: Path | None = None) -> Path:
    shutil.rmtree(folder, ignore_errors=True)
    if source:
        shutil.copytree(source, folder)
    return folder


def in_another_room(audio: Floats, seed: int, rng: np.random.Generator) -> Floats:
    """The room `seed`: reverberation, a microphone's colour and a noise floor."""
    room, size = np.random.default_rng(seed), len(audio) + RATE
    times_s = np.arange(RATE) / RATE
    tail = room.standard_normal(RATE) * 10 ** (-3 * times_s / room.uniform(0.2, 0.9))
    response = tail / np.linalg.norm(tail) * 10 ** (room.uniform(-8, 4) / 20) + (times_s == 0)
    octaves = np.log2(np.fft.rfftfreq(size, 1 / RATE) + 50)
    colour = 10 ** (np.interp(octaves, range(6, 15), room.normal(0, 5, 9)) / 20)
    heard = np.fft.irfft(np.fft.rfft(audio, size) * np.fft.rfft(response, size) * colour, size)
    heard *= 10 ** (rng.uniform(-25, -6) / 20) / np.abs(heard).max()
    return heard + rng.standard_normal(size) * 10 ** (room.uniform(-70, -55) / 20)


class Bench:
    def __init__(self, home: Path, work: Path) -> None:
        self.home, self.work = home, work
        folders = sorted((home / "train").iterdir())
        self.clips = {folder.name: sorted(folder.iterdir()) for folder in folders}
        self.full = self.trained(None)
        self.hops = cache(lambda n: embedded(Model(self.full), read_audio(home / f"{n}.flac")))

    def trained(self, left_out: str | None) -> Path:
        model = self.work / f"without-{left_out}"
        if not (model / "model.json").exists():
            data, run = fresh(self.work / "data", self.home / "train"), fresh(self.work / "run")
            fresh(data / str(left_out))
            foil("train", data, "--run", run, "--from", "base")
            foil("export", "--run", run, "--model", model, "--format", "tflite")
        return model

    def score(self, folder: Path, name: str) -> EventScore:
        with (self.home / f"{name}.csv").open() as file:
            rows = csv.DictReader(file)
            sounds = [Sound(float(r["start"]), float(r["end"]), r["class"]) for r in rows]
        model, hops = Model(folder), self.hops(name)
        return score_events(detected(model, hops), sounds, len(hops) * model.hop_s)

    def figures(self, folder: Path, label: str | None = None) -> list[float]:
        """What is found, of one class or of all, and then the whole model's false events."""
        found = (self.score(folder, name) for name in WITH_SOUNDS)
        false = (self.score(folder, name).false_events_per_hour for name in WITH_NOTHING)
        return [*((s.classes[label] if label else s).recall or 0 for s in found), *false]

    def five_clips(self, label: str) -> Path:
        data = fresh(self.work / "data")
        (data / label).mkdir(parents=True)
        for at in np.random.default_rng(0).permutation(len(self.clips[label]))[:5]:
            shutil.copy(self.clips[label][at], data / label)
        return data

    def new(self) -> None:
        print("Found: alone, covered, pairs | false an hour: speech, music, other | others' change")
        rows = []
        for label in self.clips:
            model = fresh(self.work / "model", source := self.trained(label))
            assert teach(self.five_clips(label), model).saved
            before, after = (
                np.array([each.head.scores(each.logits(hop)) for hop in self.hops("alone")])
                for each in map(Model, (source, model))
            )
            rows.append([*self.figures(model, label), np.abs(after[:, :-1] - before).max()])
            report(label, rows[-1])
        report("mean", np.mean(rows, axis=0))
        report("all classes trained", self.figures(self.full))

    def false(self) -> None:
        print("Found: alone, covered, pairs | false events: the taught half, the other half")
        audio, hops = read_audio(self.home / "nothing_other.flac"), self.hops("nothing_other")
        middle_s, events = len(audio) / RATE / 2, detected(Model(self.full), hops)

        def figures(folder: Path, first: bool) -> list[float]:
            halves = [(e.start < middle_s) == first for e in detected(Model(folder), hops)]
            found = [self.score(folder, name).recall or 0 for name in WITH_SOUNDS]
            return [*found, halves.count(True), halves.count(False)]

        for first in True, False:
            data, model = fresh(self.work / "data"), fresh(self.work / "model", self.full)
            for at, event in enumerate(e for e in events if (e.start < middle_s) == first):
                start_s, end_s = event.start - LEAD_S, min(event.end, event.start + LONGEST_S)
                clip = audio[max(0, round(start_s * RATE)) : round(end_s * RATE)]
                write_wav(data / "background" / f"{at}.wav", clip)
            outcome = teach(data, model, force=True)
            report("before", figures(self.full, first))
            half = "first" if first else "second"
            report(f"{half} half, {len(outcome.conflicts)} conflicts", figures(model, first))

    def ambience(self) -> None:
        print("False events an hour in the second half, before and after teaching the first")
        for title, source in ("home", self.full), ("starter", STARTER_MODEL):
            data, unheard = fresh(self.work / "data"), {}
            for path in sorted(PUBLIC_DATA.glob("ambience/*.mp3")):
                first, second = np.array_split(read_audio(path), 2)
                write_wav(data / "background" / f"{path.stem}.wav", first)
                unheard[path.stem] = embedded(Model(source), looped(second, 600 * RATE))
            teach(data, model := fresh(self.work / "model", source), force=True)
            for name, hops in unheard.items():
                scores = (score_events(detected(Model(m), hops), [], 600) for m in (source, model))
                report(f"{title}: {name}", [each.false_events_per_hour for each in scores])

    def rooms(self) -> None:
        """In each room, the user corrects what is missed, misnamed or a false alarm."""
        print("Found in the first room: alone, covered, pairs | false an hour | clips taught")
        model, rng = fresh(self.work / "model", self.full), np.random.default_rng(0)
        others = [
            p for p in sorted(PUBLIC_DATA.glob("esc50/*/[12]-*")) if p.parent.name not in self.clips
        ]
        report("before", self.figures(model))
        taught = stopped = 0
        for room in range(10):
            data, current = fresh(self.work / "data"), Model(model)
            heard = [(n, p) for n, each in self.clips.items() for p in rng.permutation(each)[:4]]
            heard += [("background", path) for path in rng.permutation(others)[:32]]
            for label, path in heard:
                audio = in_another_room(read_audio(path), room, rng).astype(np.float32)
                raised = {each.label for each in detected(current, embedded(current, audio))}
                if raised != {label} - {"background"}:
                    write_wav(data / label / f"{path.stem}.wav", audio)
            if data.exists():
                outcome = teach(data, model)
                taught, stopped = (
                    taught + outcome.saved * outcome.new_clips,
                    stopped + (not outcome.saved),
                )
        report(f"ten rounds, {stopped} stopped", [*self.figures(model), taught])

    def cost(self) -> None:
        print("Five clips: CPU seconds, peak MB | microseconds of the head a hop | folder MB")
        label, *old = self.clips
        model, rng = fresh(self.work / "model", self.trained(label)), np.random.default_rng(0)
        others = [
            p for p in sorted(PUBLIC_DATA.glob("esc50/*/[12]-*")) if p.parent.name not in self.clips
        ]
        for done in range(51):
            if done in (0, 1, 10, 50):
                copy = fresh(self.work / "copy", model)
                command = "-m", "foil_edge", "teach", self.five_clips(label), "--model", copy
                _, *usage = cost(command, env=os.environ | {"OPENBLAS_NUM_THREADS": "1"})
                size_mb = sum(path.stat().st_size for path in model.iterdir()) / 1e6
                report(f"after {done} rounds of 20 clips", [*usage, self.head_us(model), size_mb])
            data = fresh(self.work / "data")
            for at, name in enumerate(np.resize([*old, "background"], 20 * (done < 50))):
                audio = read_audio(rng.choice(self.clips.get(name, others)))
                write_wav(data / name / f"{at}.wav", in_another_room(audio, done, rng))
            if done < 50:
                teach(data, model, force=True)

    def head_us(self, folder: Path) -> float:
        model, hops, start = Model(folder), self.hops("pairs"), time.process_time()
        for hop in hops:
            model.logits(hop)
        return 1e6 * (time.process_time() - start) / len(hops)


def report(title: str, figures: list[float]) -> None:
    print(f"| {title} | {' | '.join(f'{each:.3g}' for each in figures)} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description="Teaching on the device.")
    parser.add_argument("home", type=Path)
    parser.add_argument("work", type=Path)
    parser.add_argument("--only", nargs="+", choices=PARTS, default=PARTS)
    given = parser.parse_args()
    bench = Bench(given.home, given.work)
    for part in given.only:
        getattr(bench, part)()


if __name__ == "__main__":
    main()
