"""`record`, `listen --save-clips`, and a model replaced under a running `listen`."""

import json
import resource
import shutil
from datetime import UTC, datetime
from pathlib import Path
from types import SimpleNamespace

import av
import numpy as np
import pytest
import soundfile
from rigs.process import Running, wait_until
from support import foil, foil_json, here_json

from foil_edge.appliance.messages import Gap
from foil_edge.appliance.recording import record
from foil_edge.appliance.saver import LEAD_S, LONGEST_S, ClipSaver
from foil_edge.audio.decode import read_audio
from foil_edge.audio.frontend import RATE
from foil_edge.data.layouts import read_dataset
from foil_edge.data.saved_clips import keep
from foil_edge.runtime.manifest import MODEL_FORMAT
from foil_edge.runtime.messages import Event, EventEnd

CLIP_BYTES = 2 * RATE + 200  # with its header and its note


def second(value):
    return np.full(RATE, value, np.float32)


def clips(folder):
    return sorted(folder.rglob("*.wav"))


def values(folder):
    return sorted(round(read_audio(path)[0] * 100) for path in clips(folder))


def save_one(folder, value, label="dog", cap_bytes=3 * CLIP_BYTES):
    """A new run of `listen` that hears one event, a second long."""
    saver = ClipSaver(folder, cap_bytes, "hall")
    saver.hear(second(value / 100))
    saver.send(event := saver.annotate(Event(label, 0.0, 0.6)))
    saver.send(end := saver.annotate(EventEnd(label, 0.0, 1.0, 0.9)))
    assert event.clip == end.clip
    return Path(event.clip)


def test_record_writes_clips_that_train_reads(mic, tmp_path):
    arguments = tmp_path / "data", "door bell", "--device", "usb", "--seconds", 0.5, "--count", 3
    lines = foil_json("record", *arguments, env=mic.env, timeout=60)
    entries = read_dataset(tmp_path / "data").clips
    assert [(str(entry.path), entry.label) for entry in entries] == [
        (line["file"], "door bell") for line in lines
    ]
    assert [len(read_audio(entry.path)) for entry in entries] == [RATE // 2] * 3


def test_record_keeps_no_clip_that_spans_a_gap_or_is_muted_and_overwrites_none(tmp_path):
    source = [second(0.1), Gap(1.0, 2.0), None, *map(second, (0.25, 0.25, 0, 0, 0.5))]
    for _ in range(2):
        (path,) = record(source, tmp_path, "dog", 2.0)
        assert np.array_equal(read_audio(path), np.full(2 * RATE, 0.25))
    assert len(clips(tmp_path)) == 2


def test_listen_saves_the_audio_of_an_event_only_when_asked(listen, scene, tmp_path):
    foil(*listen, "--input", scene.path, cwd=tmp_path)
    assert not list(tmp_path.iterdir())
    end = foil_json(*listen, "--input", scene.path, "--save-clips", tmp_path)[-1]
    (entry,) = read_dataset(tmp_path).clips
    first, last = max(0, round((end["start"] - LEAD_S) * RATE)), round(end["end"] * RATE)
    assert entry.label == scene.label
    np.testing.assert_allclose(read_audio(entry.path), scene.samples[first:last], atol=1e-4)


def test_a_full_disk_loses_clips_and_nothing_else(listen, scene, tmp_path):
    raw = tmp_path / "twice.raw"
    np.tile(scene.samples, 2).tofile(raw)
    done = foil(
        *(*listen, "--input", raw, "--rate", RATE, "--sample-format", "f32le"),
        *("--save-clips", tmp_path),
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (10_000, 10_000)),
    )
    assert done.stdout.count("ended") == 2
    assert done.stderr.count("could not be saved") == 1
    assert not clips(tmp_path)


def test_the_cap_deletes_the_oldest_clips_across_runs(tmp_path):
    for value in range(1, 7):
        save_one(tmp_path, value, label=f"class {value}")
    assert values(tmp_path) == [4, 5, 6]


def test_the_cap_spares_what_the_user_moved_changed_or_added(tmp_path):
    for value in 1, 2, 3:
        save_one(tmp_path, value)
    moved, changed, copied = clips(tmp_path)
    (tmp_path / "cat").mkdir()
    moved.rename(tmp_path / "cat" / moved.name)
    changed.write_bytes(changed.read_bytes() + bytes(8))
    shutil.copy(copied, tmp_path / "dog" / "mine.wav")
    for value in range(10, 14):
        save_one(tmp_path, value, label=f"class {value}", cap_bytes=CLIP_BYTES)
    assert values(tmp_path) == [1, 2, 3, 13]


def test_the_cap_spares_a_confirmed_clip(tmp_path):
    keep(save_one(tmp_path, 1))
    for value in 2, 3:
        save_one(tmp_path, value, cap_bytes=CLIP_BYTES)
    assert values(tmp_path) == [1, 3]
    assert len(read_dataset(tmp_path).clips) == 2


@pytest.mark.parametrize("label", ["dog", "Tür"])
def test_an_event_names_its_clip_which_says_what_it_was_heard_as(tmp_path, label):
    path = save_one(tmp_path, 1, label).rename(tmp_path / "moved.wav")
    (note,) = here_json("info", path)
    assert (note["label"], note["score"], note["source"]) == (label, 0.9, "hall")
    assert abs(datetime.now(UTC) - datetime.fromisoformat(note["time"])).total_seconds() < 600
    with av.open(path) as container:
        assert json.loads(container.metadata["comment"]).items() <= note.items()
    assert soundfile.info(path).frames == RATE


def test_a_clip_larger_than_the_cap_deletes_nothing(tmp_path, capsys):
    save_one(tmp_path, 1)
    save_one(tmp_path, 2, cap_bytes=100)
    assert values(tmp_path) == [1]
    assert "--clips-mb" in capsys.readouterr().err


@pytest.mark.parametrize("label", ["../up", "..", "/", "cat/dog", ".hidden"])
def test_any_class_gets_one_visible_folder_inside_the_target(tmp_path, label):
    save_one(tmp_path / "clips", 1, label)
    (entry,) = read_dataset(tmp_path / "clips").clips
    assert clips(tmp_path) == [entry.path]
    assert entry.path.parent.parent == tmp_path / "clips"


def test_an_endless_event_after_a_gap_gives_one_clip_with_nothing_from_before(tmp_path):
    saver = ClipSaver(tmp_path, 10**9)
    saver.hear(second(0.5))
    saver.send(Gap(1.0, 99.0))
    saver.send(Event("fan", 100.0, 1.0))
    for elapsed_s in range(1, 60):
        saver.hear(second(0.25))
        saver.tick(SimpleNamespace(time_s=100.0 + elapsed_s))
    saver.send(EventEnd("fan", 100.0, 159.0, 1.0))
    (path,) = clips(tmp_path)
    assert np.array_equal(read_audio(path), np.full(round(LONGEST_S * RATE), 0.25))


@pytest.mark.slow
def test_a_bad_replacement_is_refused_and_a_good_one_takes_over(tiny_model, mic, scene, tmp_path):
    model, new = shutil.copytree(tiny_model, tmp_path / "model"), tmp_path / "new"
    manifest = MODEL_FORMAT.read(shutil.copytree(tiny_model, new))
    manifest.head.classes[manifest.head.classes.index(scene.label)] = "renamed"
    (new / MODEL_FORMAT.manifest_name).write_bytes(MODEL_FORMAT.encode(manifest))
    command = "listen", "--model", model, "--device", mic.name, "--scores"
    with Running(*command, env=mic.env) as running:
        running.expect("scores")
        for path in model.glob("*.tflite"):
            path.write_bytes(b"cut off")  # in place, as an interrupted `cp` leaves it
        wait_until(lambda: "refused" in running.stderr or running.process.poll())
        assert running.process.poll() is None, "the old model was still reading its files"
        running.expect("event", label=scene.label)
        assert running.stderr.count("refused") == 1

        model.rename(tmp_path / "old")
        new.rename(model)
        assert "renamed" in running.expect("ready")["classes"]
        assert "renamed" in running.expect("scores")["scores"]
        running.stop()
    times = [line["time"] for line in running.of_type("scores")]
    assert times == sorted(set(times))
    assert len(running.of_type("event")) == len(running.of_type("event_end"))
