"""No clip or class is lost, or changed, on its way through folders."""

import shutil
from pathlib import Path

import av
import numpy as np
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st
from support import here, here_json, public_data

from foil_edge.appliance.recording import record
from foil_edge.appliance.saver import ClipSaver
from foil_edge.audio.decode import read_audio
from foil_edge.audio.wav import write_wav
from foil_edge.data.dataset import Clip, source_of
from foil_edge.data.labels import clean_name
from foil_edge.data.layouts import read_dataset
from foil_edge.errors import FoilError
from foil_edge.runtime.messages import Event, EventEnd

SECOND = np.full(32_000, 0.25, np.float32)
AWKWARD = [
    "cat/dog", "../up", "..", "/", ".hidden", "a%2Fb", "100%", "a%+", "C:\\dog?", "train", "Test",
    "__MACOSX", "NUL", "犬" * 200, "." * 200, "%2F" * 66,
]  # fmt: skip


def tree(root, *names):
    for name in names:
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).mkdir() if name.endswith("/") else (root / name).touch()
    return root


def labels(root):
    return sorted((clip.domain, clip.label) for clip in read_dataset(root).clips)


def save_event(folder, label, cap_bytes=10**6):
    saver = ClipSaver(folder, cap_bytes)
    saver.hear(SECOND)
    saver.send(Event(label, 0.0, 1.0))
    saver.send(EventEnd(label, 0.0, 1.0, 1.0))


@pytest.mark.parametrize(
    ("names", "named"),
    [
        (["dog/a.wav", "cat/"], "cat"),
        (["dog/a.wav", "cat/notes.txt", "cat/old/", "owl/.a.wav"], "cat, owl"),
        (["hall/dog/a.wav", "hall/cat/"], "hall/cat"),
        (["train/cat/", "train/dog/a.wav", "test/cat/b.wav"], "train/cat"),
    ],
)
def test_a_class_folder_with_no_clips_is_named(tmp_path, capsys, names, named):
    read_dataset(tree(tmp_path, *names))
    assert capsys.readouterr().err.endswith(f"with no audio files: {named}\n")


def test_a_file_of_an_unsupported_kind_is_named(tmp_path, capsys):
    read_dataset(tree(tmp_path, "dog/a.wav", "dog/a.txt", "dog/README", "dog/old/"))
    assert not capsys.readouterr().err
    read_dataset(tree(tmp_path, "dog/b.dss"))
    assert "b.dss" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("suffix", "container", "codec"),
    [
        ("m4v", "ipod", "aac"),
        ("3g2", "3g2", "aac"),
        ("wmv", "asf", "wmav2"),
        ("ogv", "ogg", "flac"),
    ],
)
def test_a_video_container_is_a_clip(tmp_path, suffix, container, codec):
    path = tree(tmp_path, "dog/") / f"dog/a.{suffix}"
    with av.open(path, "w", container) as file:
        stream = file.add_stream(codec, 32_000, layout="mono", bit_rate=64_000)
        frame = av.AudioFrame.from_ndarray(SECOND[None], "flt", "mono")
        frame.sample_rate, frame.pts = 32_000, 0
        file.mux(stream.encode(frame) + stream.encode())
    (clip,) = read_dataset(tmp_path).clips
    assert read_audio(clip.path).any()


def test_a_real_m4v_is_classified_in_its_folder(tmp_path):
    shutil.copy(public_data("cases/video.m4v"), tmp_path)
    (line,) = here_json("classify", tmp_path)
    assert line["file"].endswith("video.m4v")


@pytest.mark.parametrize(
    ("others", "expected"),
    [
        ([], [("default", "background")]),
        (["dog/a.wav"], [("default", "background"), ("default", "dog")]),
        (["hall/dog/a.wav"], [("hall", "background"), ("hall", "dog")]),
    ],
)
@pytest.mark.parametrize("folder", ["background/fan", "Background/fan/loud", "background/train"])
def test_a_subfolder_of_background_is_no_class(tmp_path, folder, others, expected):
    assert labels(tree(tmp_path, f"{folder}/a.wav", *others)) == expected


def test_background_beside_several_domains_must_choose_one(tmp_path):
    tree(tmp_path, "background/fan/a.wav", "hall/dog/a.wav", "yard/dog/a.wav")
    with pytest.raises(FoilError, match=r"background of no domain.*hall/background"):
        read_dataset(tmp_path)


@pytest.mark.parametrize("label", AWKWARD, ids=lambda label: ascii(label[:9]))
def test_a_saved_or_recorded_class_comes_back_as_itself(tmp_path, label):
    data = tmp_path / "data"
    for _ in range(2):
        save_event(data, label, cap_bytes=100_000)  # room for one
    write_wav(tmp_path / "in.wav", SECOND)
    here("record", data, label, "--input", tmp_path / "in.wav", "--seconds", 0.5)
    assert labels(data) == [("default", label)] * 2
    assert {path.name for path in tmp_path.iterdir()} == {"data", "in.wav"}


@settings(max_examples=100)
@given(
    st.lists(st.sampled_from([*"%+./ 2F0\\犬", "%25", "val", "🐕" * 40]), min_size=1).map("".join)
)
def test_any_class_comes_back_as_itself(tmp_path_factory, text):
    assume(text.strip() and len(text) <= 200)
    folder, label = tmp_path_factory.mktemp("clips"), clean_name(text)
    save_event(folder, label)
    assert labels(folder) == [("default", label)]


def test_a_percent_sign_in_a_users_own_folder_stays(tmp_path):
    assert labels(tree(tmp_path, "10%50Hz/a.wav")) == [("default", "10%50Hz")]


@pytest.mark.parametrize("label", ["", " ", "a\nb", "a" * 201])
def test_record_refuses_a_name_that_train_would(tmp_path, label):
    with pytest.raises(FoilError, match="the name"):
        list(record([SECOND], tmp_path, label, 0.5))
    assert not list(tmp_path.iterdir())


def test_each_take_of_record_is_one_source(tmp_path):
    takes = [list(record([SECOND], tmp_path, "dog", 0.25)) for _ in range(3)]
    sources = {clip.path: source_of(clip) for clip in read_dataset(tmp_path).clips}
    assert [len({sources[path] for path in take}) for take in takes] == [1, 1, 1]
    assert len(sources) == 12 and len(set(sources.values())) == 3


def count_sources(names):
    return len({source_of(Clip(Path(f"{x}.wav"), "dog", "hall", "train")) for x in names.split()})


@pytest.mark.parametrize(
    "names",
    [
        "recorded-20260301-101558-000 recorded-20260301-101602-000 recorded-20260301-101602-001",
        "heard-20260301-101558-000-0123abcd heard-20260301-101601-000-4567cdef",
        "walk_part1 walk_Part2", "walk-segment-001 walk-segment-002", "a.chunk0 a.chunk1",
        "dog.1x3.ingestion-ab12.s1 dog.1x3.ingestion-ab12.s2", "100032-3-0-0 100032-3-1-12",
        "walk_0.0_3.0 walk_3.0_6.0", "walk_0s-3s walk_3s-6s",
    ],
)  # fmt: skip
def test_pieces_of_one_recording_share_a_source(names):
    assert count_sources(names) == 1


@pytest.mark.parametrize(
    "names",
    [
        "3_jackson_12 3_jackson_13", "0 1", "dog_01 dog_02", "part1 part2", "dog_clip1 dog_clip2",
        "dog_take1 dog_take2", "a_part1 b_part1", "a/x_part1 b/x_part2", "a_rampart1 a_rampart2",
        "2026-3-1-10 2026-3-1-11", "dog_1_2 dog_1_3", "dog_10.30.00 dog_10.31.00",
        "recorded-20260301-101558-000 recorded-20260302-101558-000",
    ],
)  # fmt: skip
def test_separate_recordings_stay_separate(names):
    assert count_sources(names) == 2
