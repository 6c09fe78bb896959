"""Older manifests, and the kinds of file that a folder may hold."""

import json
import shutil

import pytest

from foil_edge.errors import FoilError
from foil_edge.storage.files import File, checked
from foil_edge.storage.formats import Format, Versioned
from foil_edge.storage.writing import writing


class First(Versioned):
    windows_ms: list[int]


class Latest(Versioned):
    hop_s: float


class Arrays(Versioned):
    arrays: File


FIRST = Format("run", 1, First, "train")
LATEST = Format(
    "run",
    4,
    Latest,
    "train",
    migrations={
        3: lambda content: {"hop_s": content["hop_ms"] / 1000, "version": 4},
        1: lambda content: {"hop_ms": content["windows_ms"][0] / 4},
    },
)
RUN, MODEL = (Format(noun, 1, Arrays, "train") for noun in ("run", "model"))


def publish(form, folder, manifest):
    with writing(form, folder) as writer:
        writer.publish(manifest)


def publish_arrays(form, folder, data):
    with writing(form, folder) as writer:
        writer.publish(Arrays(writer.add("head", "json", data), version=1))


def test_migrations_run_in_order_and_keep_the_stored_version(tmp_path):
    publish(FIRST, tmp_path, First([2000], version=1))
    assert LATEST.read(tmp_path) == Latest(0.5, version=1)
    (tmp_path / "run.json").write_text('{"version": 3, "hop_ms": 250}')
    assert LATEST.read(tmp_path) == Latest(0.25, version=3)


def test_a_migrated_manifest_is_written_in_the_current_version(tmp_path):
    publish(FIRST, tmp_path, First([2000], version=1))
    publish(LATEST, tmp_path, LATEST.read(tmp_path))
    assert LATEST.read(tmp_path) == Latest(0.5, version=4)


def test_the_checksum_is_verified_before_any_migration(tmp_path):
    text = FIRST.encode(First([2000], version=1)).replace(b"windows_ms", b"widows_ms")
    with pytest.raises(FoilError, match="does not match its checksum"):
        LATEST.decode(text, tmp_path / "run.json")


@pytest.mark.parametrize("fields", [{}, *({"windows_ms": x} for x in ([], None, ["1"], [10**400]))])
def test_a_manifest_that_cannot_be_migrated_is_damaged(tmp_path, fields):
    (tmp_path / "run.json").write_text(json.dumps({"version": 1, **fields}))
    with pytest.raises(FoilError, match=r"run\.json is damaged"):
        LATEST.read(tmp_path)


@pytest.mark.parametrize("form", [RUN, MODEL], ids=["run", "model"])
def test_json_files_are_stored_and_replaced(tmp_path, form):
    for data in (b"old", b"new"):
        publish_arrays(form, tmp_path, data)
        assert checked(tmp_path, form.read(tmp_path).arrays).read_bytes() == data
    assert len(list(tmp_path.glob("head.*"))) == 1


@pytest.mark.parametrize(("ours", "theirs"), [(RUN, MODEL), (MODEL, RUN)], ids=["run", "model"])
def test_a_run_and_a_model_in_one_folder_keep_each_others_json_files(tmp_path, ours, theirs):
    both = tmp_path / "both"
    publish_arrays(theirs, both, b"theirs")
    with pytest.raises(FoilError, match=f"There is no {ours.noun}"):
        ours.read(both)
    publish_arrays(ours, tmp_path / "ours", b"old")
    shutil.copytree(tmp_path / "ours", both, dirs_exist_ok=True)
    publish_arrays(ours, both, b"new")
    assert {path.read_bytes() for path in both.glob("head.*")} == {b"theirs", b"new"}
