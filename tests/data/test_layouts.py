import os
import unicodedata
from pathlib import Path

import pytest

from foil_edge.data.dataset import BACKGROUND
from foil_edge.data.entries import MAX_DOMAINS
from foil_edge.data.folders import audio_files
from foil_edge.data.labels import MAX_CLASSES
from foil_edge.data.layouts import read_dataset
from foil_edge.errors import FoilError

TABLE = """\
filename,class,domain,split
audio/a 1.wav,bébé,D2,train
audio/b.wav,bébé,D10,train
audio/c.wav,dog,D2,test
audio/d.wav,bébé,D2,test
"""
CLIPS = [
    ("audio/a 1.wav", "bébé", "D2", "train"),
    ("audio/b.wav", "bébé", "D10", "train"),
    ("audio/c.wav", "dog", "D2", "test"),
    ("audio/d.wav", "bébé", "D2", "test"),
]
HEADER, *ROWS = TABLE.splitlines(keepends=True)
SAVED = {
    "clean": TABLE,
    "tabs": TABLE.replace(",", "\t"),
    "semicolons": TABLE.replace(",", ";"),
    "excel's hint": "sep=;\n" + TABLE.replace(",", ";"),
    "byte-order mark": "\ufeff" + TABLE,
    "crlf": TABLE.replace("\n", "\r\n"),
    "cr": TABLE.replace("\n", "\r"),
    "title": 'Clips, by "class; 2nd try\n\n' + TABLE,
    "empty rows": TABLE.replace("\n", "\n\n,,,\n"),
    "column order": "\n".join(",".join(line.split(",")[::-1]) for line in TABLE.splitlines()),
    "other columns": TABLE.replace("\n", ",notes,\n"),
    "other headings": TABLE.replace("filename,class", "Path,Label"),
    "header case": " File Name ,CLASS, Domain,Split \n" + "".join(ROWS),
    "repeated header": HEADER + HEADER.join(ROWS),
    "repeated row": TABLE + ROWS[0],
    "spaces": TABLE.replace(",", " , "),
    "stray case": TABLE.replace("bébé,D2,train", "Bébé,d2,TRAIN"),
    "normal form": TABLE.replace("bébé", unicodedata.normalize("NFD", "bébé")),
    "windows paths": TABLE.replace("audio/", ".\\audio\\"),
    "another machine's drive": TABLE.replace("audio/", "C:\\Users\\Zoé\\clips\\audio\\"),
    "validation for test": TABLE.replace("test", "val"),
}


def write(path, text=""):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(text.encode())
    return path


def tree(root, *names):
    for name in names:
        write(root / name)
    return root


def listed(dataset, root):
    return [(str(c.path.relative_to(root)), c.label, c.domain, c.split) for c in dataset.clips]


@pytest.mark.parametrize("form", SAVED)
def test_a_table_reads_the_same_however_it_was_saved(tmp_path, form):
    (tmp_path / "audio").mkdir()
    dataset = read_dataset(write(tmp_path / "clips.csv", SAVED[form]))
    assert listed(dataset, tmp_path) == CLIPS
    assert dataset.domains == ["D2", "D10"] and dataset.has_test_split and not dataset.unnamed


def test_paths_are_absolute_or_relative_to_the_table(tmp_path, monkeypatch):
    write(tmp_path / "lists/clips.csv", f"filename,class\n../a.wav,x\nb.wav,x\n{tmp_path}/c.wav,y")
    monkeypatch.chdir(tmp_path)
    paths = [clip.path for clip in read_dataset(Path("lists/clips.csv")).clips]
    assert paths == [tmp_path / "a.wav", tmp_path / "lists/b.wav", tmp_path / "c.wav"]


def test_listed_audio_is_never_touched(tmp_path, monkeypatch):
    table, touched = write(tmp_path / "clips.csv", TABLE), []

    def spy(call):
        return lambda path, **options: touched.append(Path(path)) or call(path, **options)

    monkeypatch.setattr(os, "stat", spy(os.stat))
    monkeypatch.setattr(os, "lstat", spy(os.lstat))
    assert len(read_dataset(table).clips) == 4
    assert set(touched) == {table}


def test_domain_selects_one_of_several(tmp_path):
    table = write(tmp_path / "clips.csv", TABLE)
    assert listed(read_dataset(table, "d10"), tmp_path) == [CLIPS[1]]
    assert [c.path.name for c in read_dataset(table).select("D2", "test")] == ["c.wav", "d.wav"]
    with pytest.raises(FoilError, match="no domain 'D3', only D2, D10"):
        read_dataset(table, "D3")


def test_domain_names_the_only_one(tmp_path):
    table = write(tmp_path / "clips.csv", "filename,class\na.wav,dog\n")
    for data in (table, tree(tmp_path / "folders", "dog/a.wav", "cat/b.wav")):
        plain, named = read_dataset(data), read_dataset(data, " Kitchen")
        assert (plain.domains, plain.unnamed, plain.has_test_split) == (["default"], True, False)
        assert (named.domains, named.unnamed) == (["Kitchen"], False)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (HEADER, "no clips"),
        (TABLE + "audio/../audio/b.wav,bébé,D10,test", r"b\.wav is in both train and test"),
        (TABLE + "audio/b.wav,background,D10,train", r"b\.wav is labelled both 'bébé' and 'back"),
        (TABLE + "e.wav,dog,D2,tset", "line 6: the split 'tset'"),
        (TABLE + "e.wav,d\x07g,D2,test", "control character"),
        (HEADER + "".join(f"{n},{n},D,test\n" for n in range(MAX_CLASSES + 1)), "classes.*limit"),
        (HEADER + "".join(f"{n},c,{n},test\n" for n in range(MAX_DOMAINS + 1)), "domains.*limit"),
    ],
    ids=range(7),
)
def test_a_table_that_makes_no_dataset_says_why(tmp_path, text, cause):
    with pytest.raises(FoilError, match=rf"clips\.csv.*{cause}"):
        read_dataset(write(tmp_path / "clips.csv", text))


@pytest.mark.parametrize("inner", ["", "evaluation_setup"])
def test_dcase_evaluation_setup(tmp_path, inner):
    setup = tmp_path / "evaluation_setup"
    write(setup / "development_train.txt", "audio/a.wav\tdog_bark\tD2\t2\nb.wav\tphone\tD3\t7\n")
    write(setup / "development_test.txt", "audio/c.wav\tdog\tD2\t2\r\n")
    assert sorted(listed(read_dataset(tmp_path / inner), tmp_path)) == [
        ("audio/a.wav", "dog_bark", "D2", "train"),
        ("audio/c.wav", "dog_bark", "D2", "test"),
        ("b.wav", "phone", "D3", "train"),
    ]


@pytest.mark.parametrize("top", ["", "Training clips\n\n", "path\tlabel\tdomain\tindex\n"])
@pytest.mark.parametrize("delimiter", "\t;,")
def test_dcase_evaluation_setup_saved_again(tmp_path, top, delimiter):
    text = (top + "a.wav\tfire\tD2\t4\n").replace("\t", delimiter)
    write(tmp_path / "evaluation_setup/development_train.txt", text)
    assert listed(read_dataset(tmp_path), tmp_path) == [("a.wav", "fire", "D2", "train")]


@pytest.mark.parametrize("parent", ["", "audio/", "metadata/"])
def test_dcase_metadata(tmp_path, parent):
    expected = []
    for domain in ("d2", "d3"):
        for split in ("test", "train"):
            name = f"{domain}-dev-{split}"
            write(tmp_path / f"metadata/{name}.csv", "filename,class\na.wav,fire\n")
            (tmp_path / parent / name).mkdir(parents=True)
            expected.append((f"{parent}{name}/a.wav", "fire", domain.upper(), split))
    assert listed(read_dataset(tmp_path), tmp_path) == expected
    assert listed(read_dataset(tmp_path / "metadata/d3-dev-train.csv"), tmp_path) == expected[-1:]


@pytest.mark.parametrize(
    "layout",
    [
        {"D10/dog": "D10 dog train", "D2/dog": "D2 dog train", "D2/cat/old": "D2 cat train"},
        {"D1/dog": "D1 dog train", "D2/dog": "D2 dog train", "D3/Dog ": "D3 dog train"},
        {"Train/dog": "default dog train", "TEST/dog": "default dog test"},
        {"dog/train": "default dog train", "dog/test": "default dog test"},
        {"train/dog": "default dog train", "train/cat": "default cat train"},
        {"D1/train/dog": "D1 dog train", "D1/test/dog": "D1 dog test", "D2/dog": "D2 dog train"},
        {"train/D1/dog": "D1 dog train", "test/D1/dog": "D1 dog test"},
        {"D1/dog/train": "D1 dog train", "D1/dog/test": "D1 dog test"},
        {"train/a": "default a train", "val/a": "default a train", "test/a": "default a test"},
        {"car": "default car train", "train": "default train train"},
        {"car": "default car train", "train": "default train train", "dev": "default dev train"},
        {"train/train": "default train train", "test/train": "default train test"},
        {"dog": "default dog train", "dog/more": "default dog train", "cat": "default cat train"},
        {"dog": "default dog train", "Background/hall": f"default {BACKGROUND} train"},
        {"D1/dog": "D1 dog train", "D2/BACKGROUND": f"D2 {BACKGROUND} train"},
    ],
    ids=" ".join,
)
def test_folders_name_domains_classes_and_splits(tmp_path, layout):
    dataset = read_dataset(tree(tmp_path, *(f"{folder}/a.wav" for folder in layout)))
    found = listed(dataset, tmp_path)
    assert {p.removesuffix("/a.wav"): f"{d} {c} {s}" for p, c, d, s in found} == layout


def test_a_domain_whose_audio_was_deleted_is_not_there(tmp_path):
    (tmp_path / "D1/dog").mkdir(parents=True)
    assert read_dataset(tree(tmp_path, "D2/dog/a.wav")).domains == ["D2"]


def test_clips_in_no_class_folder_are_left_out_aloud(tmp_path, capsys):
    assert len(read_dataset(tree(tmp_path, "dog/a.wav", "stray.wav")).clips) == 1
    assert "stray.wav" in capsys.readouterr().err


def test_a_table_beside_unsorted_audio_is_pointed_out(tmp_path):
    write(tree(tmp_path, "audio/a.wav") / "clips.csv", TABLE)
    with pytest.raises(FoilError, match=r"give .*clips\.csv"):
        read_dataset(tmp_path)


@pytest.mark.parametrize(
    ("names", "data", "cause"),
    [
        ([], "gone", "gone: No such file"),
        (["dog/README.md"], "", "no audio files"),
        (["a.wav"], "", "no class folders"),
        (["a.wav"], "a.wav", "one recording"),
        (["dog/a.wav", "D1/cat/b.wav"], "", r"a\.wav is laid out as .*b\.wav"),
        (["D1/stray.wav", "D1/cat/a.wav", "D1/dog/b.wav"], "", r"stray\.wav is laid out"),
    ],
)
def test_folders_that_make_no_dataset_say_why(tmp_path, names, data, cause):
    with pytest.raises(FoilError, match=cause):
        read_dataset(tree(tmp_path, *names) / data)


def test_a_clip_linked_into_both_splits_is_refused(tmp_path):
    tree(tmp_path, "train/dog/a.wav", "test/dog/b.wav")
    (tmp_path / "test/dog/c.wav").symlink_to(tmp_path / "train/dog/a.wav")
    with pytest.raises(FoilError, match="in both train and test"):
        read_dataset(tmp_path)


def test_audio_files_are_sorted_and_junk_is_skipped(tmp_path):
    audio = ["a/Cri du bébé.M4A", "a/deep/x.flac", "take2.WAV", "take10.opus"]
    junk = [".DS_Store", "a/._x.wav", "README", "a/README.md", "Thumbs.db", "__MACOSX/a/x.wav"]
    tree(tmp_path, *audio, *junk, ".git/x.wav")
    (tmp_path / "a/loop").symlink_to(tmp_path)
    assert audio_files(tmp_path) == [tmp_path / name for name in audio]
