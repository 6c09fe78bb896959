import json
import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import here, here_json, public_data

from foil_edge import STARTER_MODEL
from foil_edge.audio.frontend import RATE
from foil_edge.audio.wav import write_wav
from foil_edge.data.dataset import BACKGROUND, Clip
from foil_edge.data.folder_names import class_folder
from foil_edge.data.layouts import read_dataset
from foil_edge.data.overlaps import between_spans, with_overlaps
from foil_edge.errors import FoilError

RAVEN = "Selection\tView\tChannel\tBegin Time (s)\tEnd Time (s)\tLow Freq (Hz)\t"
SPANS = [("rec.wav", "dog", 8, 13.5), ("rec.wav", "cat", 61.25, 63)]
FORMS = {
    "ours": "filename,start,end,class\nrec.wav,8,13.5,dog\nrec.wav,61.25,63,cat\n",
    "unnamed": "start,end,class\n8,13.5,dog\n61.25,63,cat\n",
    "as listen prints": "start,end,class\n0:00:08.0,0:00:13.5,dog\n0:01:01.25,1:03,cat\n",
    "decimal commas": "start;end;class\r\n8;13,5;dog\r\n61,25;63;cat\r\n",
    "durations": "start,duration,label\n8,5.5,dog\n61.25,1.75,cat\n",
    "audacity": "8.000000\t13.500000\tdog\n\\\t100.0\t4000.0\n61.250000\t63.000000\tcat\n",
    "audacity in german": "8,000000\t13,500000\tdog\n61,250000\t63,000000\tcat\n",
    "desed": "filename\tonset\toffset\tevent_label\nrec.wav\t8\t13.5\tdog\n"
    "rec.wav\t61.25\t63\tcat\nquiet.wav\t\t\t\n",
    "raven": RAVEN + "Annotation\n1\tWaveform 1\t1\t8\t13.5\t0\tdog\n"
    "1\tSpectrogram 1\t1\t8\t13.5\t0\tdog\n2\tSpectrogram 1\t1\t61.25\t63\t0\tcat\n",
    "raven, after another file": RAVEN + "Begin File\tFile Offset (s)\tSpecies\n"
    "1\tS\t1\t108\t113.5\t0\trec.wav\t8\tdog\n2\tS\t1\t161.25\t163\t0\trec.wav\t61.25\tcat\n",
}


def folder(root, **files):
    for name, text in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text, "utf-8")
    return root


def audio(*names):
    return dict.fromkeys(names, "")


def spans(dataset):
    return [(clip.path.name, clip.label, clip.start, clip.end) for clip in dataset.clips]


def listed(dataset):
    assert all(clip.path.exists() for clip in dataset.clips)
    return sorted((c.path.stem, c.label, c.split, *c.others, *c.absent) for c in dataset.clips)


@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_the_same_spans_however_it_is_named(tmp_path, form):
    table = "rec.Table.1.txt"
    folder(tmp_path, **audio("rec.wav", "quiet.wav"), **{table: FORMS[form]})
    for data in tmp_path, tmp_path / table, tmp_path / "rec.wav":
        assert spans(read_dataset(data)) == SPANS
    other = (tmp_path / table).rename(tmp_path / "labels.txt")
    assert spans(read_dataset(tmp_path / "rec.wav", labels=other)) == SPANS


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("start,end,class\n1,2,dog", "does not say which recording"),
        ("file,start_ms,end_ms,class\na.wav,1,2,dog", "start and end in seconds"),
        ("file,offset,duration,class\na.wav,1,2,dog", "start and end in seconds"),
        ("file,start,end,class\na.wav,3,2,dog", "line 2: .*end no earlier"),
        ("file,start,end,class\na.wav,1,,dog", "line 2: .*must be seconds"),
        ("file,start,end,class\na.wav,1,2,", "line 2: the class is missing"),
        ("file;start;end;class\na.wav;1,250;1,300;dog", "as 1.250 or as 1250"),
        ("file,start,end,class,split\na.wav,1,3,dog,train\na.wav,2,4,cat,test", "train and test"),
        (
            RAVEN + "Begin File\tSpecies\n1\tS\t1\t1\t2\t0\ta.wav\tx\n2\tS\t1\t7\t8\t0\tb.wav\tx",
            "Offset",
        ),
    ],
    ids=range(9),
)
def test_a_table_that_could_be_misread_is_refused(tmp_path, text, cause):
    with pytest.raises(FoilError, match=cause):
        read_dataset(folder(tmp_path, **audio("a.wav", "b.wav"), **{"t.csv": text}) / "t.csv")


def test_only_complete_labels_make_background(tmp_path):
    write_wav(tmp_path / "rec.wav", np.zeros(70 * RATE, np.float32))
    folder(tmp_path, **audio("quiet.wav"), **{"t.tsv": FORMS["desed"]})
    assert spans(read_dataset(tmp_path)) == SPANS
    _, _, quiet, *gaps = read_dataset(tmp_path, complete=True).clips
    assert (quiet.path.name, quiet.label, quiet.span) == ("quiet.wav", BACKGROUND, (0, math.inf))
    assert {gap.label for gap in gaps} == {BACKGROUND}
    assert (gaps[0].span, gaps[1].start, gaps[-1].span) == ((0, 7.75), 13.75, (63.25, 70))


@given(
    st.lists(st.tuples(st.integers(0, 60), st.integers(1, 20), st.sampled_from("abc")), min_size=1)
)
def test_spans_know_what_overlaps_them_and_background_touches_none(rows):
    clips = [Clip(STARTER_MODEL, label, "d", "train", at, at + n) for at, n, label in rows]

    def heard(clip):
        return {c.label for c in clips if c.start < clip.end and clip.start < c.end}

    for clip in with_overlaps(clips):
        assert set(clip.others) == heard(clip) - {clip.label}
    gaps = between_spans(clips, 90)
    marked = Clip(STARTER_MODEL, BACKGROUND, "d", "train", 0, 90)
    assert [c for c in with_overlaps([marked, *clips]) if c.label == BACKGROUND] == gaps
    assert not any(map(heard, gaps))
    for second in range(1, 89):
        if not heard(Clip(STARTER_MODEL, "", "d", "train", second - 1, second + 2)):
            assert any(gap.start <= second + 0.5 <= gap.end for gap in gaps)


def test_a_table_finds_its_audio_and_its_folds(tmp_path):
    table = "slice_file_name,fsID,start,end,fold,class\na.wav,7,31.5,35.5,1,dog\nb.wav,8,0,4,2,cat"
    folder(tmp_path, **audio("audio/fold1/a.wav", "audio/fold2/b.wav"), **{"meta/u.csv": table})
    for data in tmp_path, tmp_path / "meta/u.csv":
        dataset = read_dataset(data, test_fold="2")
        assert listed(dataset) == [("a", "dog", "train"), ("b", "cat", "test")]
        assert {clip.start for clip in dataset.clips} == {None}
    assert not read_dataset(tmp_path).has_test_split
    with pytest.raises(FoilError, match="no fold '3', only 1, 2"):
        read_dataset(tmp_path, test_fold="3")
    with pytest.raises(FoilError, match="fold1 is no class"):
        read_dataset(tmp_path / "audio")


def test_several_tables_with_lists_of_labels(tmp_path):
    tables = {
        "truth/dev.csv": 'fname,labels,split\n1,"Bark,Dog",train\n2,Rain,val',
        "truth/eval.csv": "fname,labels\n1,Rain",
        "truth/vocabulary.csv": "0,Bark,/m/05tny_",
        "more/collection/raw.csv": "fname,labels\n2,Drip",
    }
    folder(tmp_path, **audio("dev_audio/1.wav", "dev_audio/2.wav", "eval_audio/1.wav"), **tables)
    assert listed(read_dataset(tmp_path)) == [
        ("1", "Bark", "train", "Dog"),
        ("1", "Dog", "train", "Bark"),
        ("1", "Rain", "test"),
        ("2", "Rain", "train"),
    ]


def test_a_table_overrules_folders_but_predictions_do_not(tmp_path):
    folder(tmp_path, **audio("monday/a.wav", "friday/b.wav"))
    by_folder = listed(read_dataset(tmp_path))
    folder(tmp_path, **{"events.csv": "file,label,start,end,score\nmonday/a.wav,dog,1,2,0.9"})
    folder(tmp_path, **{"some.csv": "file,label\nmonday/a.wav,monday"})
    assert listed(read_dataset(tmp_path)) == by_folder
    folder(tmp_path, **{"some.csv": "file,label\nmonday/a.wav,dog\nfriday/b.wav,cat"})
    assert listed(read_dataset(tmp_path)) == [("a", "dog", "train"), ("b", "cat", "train")]
    folder(tmp_path, **{"again.csv": "file,label\nmonday/a.wav,fox"})
    with pytest.raises(FoilError, match="choose one with --labels"):
        read_dataset(tmp_path)


def test_lists_of_test_clips_and_speech_commands_noise(tmp_path):
    clips = audio("go/a.wav", "go/b.wav", "_background_noise_/c.wav")
    folder(tmp_path, **clips, **{"testing_list.txt": "go/b.wav\r\n"})
    expected = [("a", "go", "train"), ("b", "go", "test"), ("c", BACKGROUND, "train")]
    assert listed(read_dataset(tmp_path)) == expected


def test_birdnets_marks(tmp_path):
    folder(tmp_path, **audio("owl/a.wav", "Noise/b.wav"))
    assert listed(read_dataset(tmp_path))[1] == ("b", "Noise", "train")
    folder(tmp_path, **audio("-owl/c.wav", "owl,fox/d.wav", "Baby cry, infant cry/e.wav"))
    assert listed(read_dataset(tmp_path))[1:] == [
        ("b", BACKGROUND, "train"),
        ("c", BACKGROUND, "train", "owl"),
        ("d", "fox", "train", "owl"),
        ("d", "owl", "train", "fox"),
        ("e", "Baby cry, infant cry", "train"),
    ]
    own = {"-owl", "a,b", "Noise", "_background_noise_"}
    folder(tmp_path, **audio(*(f"{class_folder(name)}/f.wav" for name in own)))
    assert {c.label for c in read_dataset(tmp_path).clips if c.path.stem == "f"} == own


def test_edge_impulse(tmp_path):
    def info(path, category, kind="label"):
        label = {"type": kind, "label": "dog"}
        return json.dumps({"files": [{"path": path, "category": category, "label": label}]})

    folder(tmp_path, **audio("training/x.wav", "testing/y.wav"))
    folder(tmp_path, **{"training/info.labels": info("x.wav", "training")})
    folder(tmp_path, **{"info.labels": info("testing/y.wav", "testing")})
    assert listed(read_dataset(tmp_path)) == [("x", "dog", "train"), ("y", "dog", "test")]
    folder(tmp_path, **{"info.labels": info("testing/y.wav", "testing", "multi-label")})
    with pytest.raises(FoilError, match="multi-label"):
        read_dataset(tmp_path)


@pytest.mark.parametrize(
    ("layout", "classes", "tests"),
    [
        ("ESC-50", "dog_bark rain rooster", 0),
        ("UrbanSound8K", "dog_bark rain rooster", 0),
        ("FSD50K", "Animal Water dog_bark rain rooster", 6),
        ("speech_commands", "one two zero", 9),
        ("birdnet", "Canis_Dog Gallus_Rooster", 0),
        ("edge-impulse", "dog_bark rain rooster", 3),
    ],
)
def test_datasets_as_they_ship(layout, classes, tests):
    dataset = read_dataset(public_data(f"cases/layouts/{layout}"))
    assert sorted({label for _, label, *_ in listed(dataset)} - {BACKGROUND}) == classes.split()
    assert len(dataset.select(split="test")) == tests


@pytest.mark.parametrize("table", ["audacity.txt", "raven.txt", "desed.tsv", "multi.csv"])
def test_events_are_scored_against_any_table(table):
    cases = public_data("cases/annotations")
    flags = "--model", STARTER_MODEL, "--events", cases / table
    (score,) = here_json("evaluate", cases / "rec.flac", *flags)
    assert (score["sounds"], score["found"]) == (3, 3)


def test_spans_of_many_recordings_are_scored_as_clips_and_as_events(tmp_path):
    cases, model = public_data("cases/annotations"), ("--model", STARTER_MODEL)
    assert here_json("evaluate", cases / "seg.csv", *model)[0]["mean"]["micro"] == 100
    (score,) = here_json("evaluate", cases, "--events", cases / "seg.csv", *model)
    assert (score["sounds"], score["found"], score["duration_s"]) == (2, 2, 90)
    table = folder(tmp_path, **{"t.txt": "21000\t26000\tdog_bark"}) / "t.txt"
    for flag in "--labels", "--events":
        error = here("evaluate", cases / "rec.flac", flag, table, *model, ok=False).stderr
        assert "lasts only 45.0 s" in error and "milliseconds" in error
