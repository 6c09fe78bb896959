import csv
import io
import json
import os
import shutil
import subprocess
import time
from pathlib import Path

import numpy as np
import pytest
from support import COMMAND, foil, here, here_json, public_data

from foil_edge import STARTER_MODEL, FoilError, Model, embeddings, scan
from foil_edge.audio.decode import read_audio
from foil_edge.audio.wav import write_wav
from foil_edge.data.dataset import source_of
from foil_edge.data.layouts import read_dataset
from foil_edge.scanning import scanner
from foil_edge.scanning.worker import Worker, WorkerDied

MODEL = "--model", STARTER_MODEL
FIELDS = "label", "start", "end", "score"


@pytest.fixture(scope="module")
def recording():
    return public_data("cases/annotations/rec.flac")


@pytest.fixture(scope="module")
def heard(recording):
    lines = foil("listen", "--input", recording, *MODEL, "--json").stdout.splitlines()
    ends = [each for each in map(json.loads, lines) if each["type"] == "event_end"]
    assert len(ends) >= 3
    return sorted((tuple(each[field] for field in FIELDS) for each in ends), key=lambda e: e[1])


@pytest.fixture
def two(recording, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in "in/a.flac", "in/deep/a.flac":
        Path(name).parent.mkdir()
        shutil.copyfile(recording, name)
    return Path("in")


@pytest.mark.parametrize(("jobs", "inside"), [(1, ""), (2, ""), (2, "deep")])
def test_the_events_are_those_of_listen_on_any_cores(two, heard, monkeypatch, jobs, inside):
    monkeypatch.setattr(scanner, "WORTH_A_PROCESS_BYTES", 0)
    events = scan(two / inside, Model(STARTER_MODEL), jobs=jobs)
    files = ["in/deep/a.flac"] if inside else ["in/a.flac", "in/deep/a.flac"]
    assert [(e.file, e.label, e.start, e.end, e.score) for e in events] == [
        (file, *event) for file in files for event in heard
    ]


def test_it_goes_on_past_a_bad_file_and_then_tries_only_that(two, heard, monkeypatch):
    monkeypatch.setattr(scanner, "WORTH_A_PROCESS_BYTES", 0)
    (two / "0.wav").write_text("no audio")
    error = here("scan", two, "gone.wav", *MODEL, "--out", "e.json", "--jobs", 2, ok=False).stderr
    assert "0.wav: not audio" in error and "gone.wav: No such file" in error and "2 of 4" in error
    assert len(Path("e.json").read_text().splitlines()) == 2 * len(heard)
    shutil.copyfile(two / "a.flac", two / "0.wav")
    os.utime(two / "a.flac", (0, 0))
    assert "1 of 3 files are done" in here("scan", two, *MODEL, "--out", "e.json").stderr
    assert len(Path("e.json").read_text().splitlines()) == 3 * len(heard)
    assert sorted(path.name for path in Path().iterdir()) == ["e.json", "in"]


def test_the_api_raises_a_bad_files_error_last(two, heard):
    events = []
    with pytest.raises(FoilError, match=r"gone\.wav"):
        events.extend(scan(["gone.wav", two / "a.flac"], Model(STARTER_MODEL)))
    assert len(events) == len(heard)


@pytest.mark.parametrize(
    ("form", "out", "table"),
    [
        ("csv", "e.csv", "e.csv"),
        ("raven", "e.txt", "e.txt"),
        ("raven", "e", "e/deep/a.flac.foil.selections.txt"),
        ("audacity", "e", "e/deep/a.flac.foil.txt"),
    ],
)
def test_every_table_reads_back_as_labels(two, heard, form, out, table):
    here("scan", two, *MODEL, "--format", form, "--out", out)
    clips = read_dataset(two / "deep/a.flac", labels=Path(table)).clips
    assert [(c.label, c.start, c.end) for c in clips] == [event[:3] for event in heard]


def test_a_name_is_never_a_formula_and_a_recording_never_the_table(two):
    name = '=1+"2",.flac'
    (two / "a.flac").rename(name)
    _, *rows = csv.reader(io.StringIO(here("scan", name, *MODEL).stdout))
    assert {row[0] for row in rows} == {f"'{name}"}
    assert {event["file"] for event in here_json("scan", name, *MODEL)} == {name}
    assert "recording" in here("scan", name, *MODEL, "--out", name, ok=False).stderr


def test_saved_clips_are_a_dataset_that_knows_its_recordings(two, heard):
    for _ in range(2):
        here("scan", two, *MODEL, "--save-clips", two / "clips")
    clips = read_dataset(two / "clips").clips
    assert sorted(clip.label for clip in clips) == sorted(2 * [event[0] for event in heard])
    assert len({source_of(clip) for clip in clips if clip.label == "rooster"}) == 2
    scores = Model(STARTER_MODEL).classify(next((two / "clips/rooster").iterdir()))
    assert max(scores, key=scores.get) == "rooster"


def test_an_embedding_is_of_the_sound_at_its_time(recording):
    model = Model(STARTER_MODEL)
    values = embeddings(recording, model)
    assert np.allclose(np.linalg.norm(values, axis=1), 1, atol=1e-4)
    window = values[round(34 / (model.window_s / 2))]  # the rooster begins at 34 s
    assert model.classes[model.predict([window]).probabilities.argmax()] == "rooster"


def test_a_worker_that_crashes_is_an_error():
    worker = Worker()
    with pytest.raises(WorkerDied):
        list(worker.run(os._exit, 1))
    worker.close()


@pytest.mark.slow
def test_it_resumes_after_a_kill(recording, tmp_path):
    write_wav(tmp_path / "in/0.wav", np.tile(read_audio(recording), 4))
    for number in range(1, 12):
        (tmp_path / f"in/{number}.wav").hardlink_to(tmp_path / "in/0.wav")
    arguments = "scan", tmp_path / "in", *MODEL, "--jobs", 2
    out, journal = tmp_path / "e.csv", tmp_path / ".e.csv.scan"
    command = [*COMMAND, *map(str, arguments), "--out", out]
    with subprocess.Popen(command, stderr=subprocess.PIPE) as process:
        while process.poll() is None and not (journal.exists() and journal.stat().st_size):
            time.sleep(0.01)
        process.kill()
        assert b"Traceback" not in process.stderr.read()  # this ends only when the workers have
    assert not out.exists()
    with journal.open("a") as file:
        file.write('\n["cut sh')
    assert "Resuming" in foil(*arguments, "--out", out).stderr
    assert out.read_text() == foil(*arguments).stdout
