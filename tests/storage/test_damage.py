"""A damaged or newer folder is refused by name, and a refusal changes nothing."""

import json
import pickle
import re
from hashlib import sha256

import pytest
from click import ClickException
from storage.smallest import DOMAINS, command, contents, stored, write_data

from foil_edge.errors import FoilError
from foil_edge.runtime.manifest import MODEL_FORMAT
from foil_edge.storage.formats import MAX_MANIFEST_BYTES
from foil_edge.storage.writing import writing
from foil_edge.training.run_io import RUN_FORMAT, load_run

both = pytest.mark.parametrize("form", [RUN_FORMAT, MODEL_FORMAT], ids=["run", "model"])


def refused(form, folder, cause):
    before = contents(folder)
    with pytest.raises(FoilError, match=cause) as error:
        form.read(folder)
    assert str(folder) in str(error.value)
    with pytest.raises(FoilError, match=cause), writing(form, folder):
        pass
    assert contents(folder) == before


def edit(path, change):
    """As someone would who knows to take the checksum out."""
    content = json.loads(path.read_text())
    del content["checksum"]
    change(content)
    path.write_text(json.dumps(content))


@both
@pytest.mark.parametrize(
    "text",
    [
        b"",
        b"\0" * 99,
        b"[]",
        b"{}",
        b'{"version": 1}',
        b'{"version": 0}',
        b'{"a": "\xff"}',
        b"[" * 10**6,
    ],
    ids=lambda text: repr(text[:16]),
)
def test_a_manifest_that_is_none(form, text, tmp_path):
    folder = stored(form.noun, tmp_path)
    (folder / form.manifest_name).write_bytes(text)
    refused(form, folder, "is damaged")


@both
def test_an_oversized_manifest(form, tmp_path):
    folder = stored(form.noun, tmp_path)
    with (folder / form.manifest_name).open("ab") as file:
        file.truncate(MAX_MANIFEST_BYTES + 1)
    refused(form, folder, "over 16 MB")


@both
def test_a_newer_format_is_not_called_damage(form, tmp_path):
    folder = stored(form.noun, tmp_path)
    (folder / form.manifest_name).write_text('{"version": 99, "checksum": "of another kind"}')
    refused(form, folder, "format 99.*Upgrade")


@both
def test_any_flipped_bit_or_lost_line_of_a_manifest_is_refused_or_harmless(form, tmp_path):
    path = stored(form.noun, tmp_path) / form.manifest_name
    text, whole = path.read_bytes(), form.read(path.parent)
    flipped = [text[:at] + bytes([x ^ 1]) + text[at + 1 :] for at, x in enumerate(text)]
    cut = [text[: line.start()] + text[line.end() :] for line in re.finditer(rb".*\n", text)]
    for damaged in flipped + cut:
        try:
            assert form.decode(damaged, path) == whole
        except FoilError as error:
            assert str(path.parent) in str(error)


def test_networks_in_another_order_are_damage(tmp_path):
    path = stored("run", tmp_path) / "run.json"
    content = json.loads(path.read_text())
    content["networks"] = dict(reversed(content["networks"].items()))
    path.write_text(json.dumps(content))
    refused(RUN_FORMAT, path.parent, "does not match its checksum")


@both
def test_other_line_endings_are_no_damage(form, tmp_path):
    path = stored(form.noun, tmp_path) / form.manifest_name
    whole = form.read(path.parent)
    path.write_bytes(path.read_bytes().replace(b"\n", b"\r\n"))
    assert form.read(path.parent) == whole


def test_a_manifest_can_be_mended_by_hand(tmp_path):
    run = stored("run", tmp_path)
    edit(run / "run.json", lambda content: content.update(classes=["bleep", "knock"]))
    assert load_run(run).classes == ["bleep", "knock"]


@pytest.mark.parametrize("form", ["../{}", "/{}", "a/../../{}", "..\\{}", "C:{}", "{}\n", "{}/.."])
def test_a_manifest_cannot_point_outside(form, tmp_path):
    run = stored("run", tmp_path)
    name = form.format(RUN_FORMAT.read(run).memory.name)
    edit(run / "run.json", lambda content: content["memory"].update(name=name))
    refused(RUN_FORMAT, run, "is damaged.*memory.name")


@both
def test_each_file_is_checked(form, tmp_path):
    folder = stored(form.noun, tmp_path)
    for path in [path for path in folder.iterdir() if path.suffix != ".json"]:
        data = path.read_bytes()
        path.write_bytes(data[:-1] + bytes([data[-1] ^ 1]))
        with pytest.raises(ClickException, match=f"{path.name} does not match"):
            command("info", folder)
        path.unlink()
        with pytest.raises(ClickException, match=f"{path.name} is missing"):
            command("info", folder)
        path.write_bytes(data)


def test_a_pickle_under_a_true_checksum_is_refused(tmp_path):
    run, data = stored("run", tmp_path), pickle.dumps({"labels": [0]})
    (run / RUN_FORMAT.read(run).memory.name).write_bytes(data)
    edit(run / "run.json", lambda c: c["memory"].update(sha256=sha256(data).hexdigest()))
    with pytest.raises(FoilError, match="is damaged"):
        load_run(run)


def test_a_run_that_lost_its_manifest_is_not_taken_for_a_new_one(tmp_path):
    run, data = tmp_path / "run", write_data(tmp_path / "data", DOMAINS[:1])
    command("train", data, "--run", run, "--window", 0.64)
    with writing(RUN_FORMAT, run) as writer:
        (writer.scratch / "progress").touch()  # as an interrupted `train` leaves it
    (run / "run.json").unlink()
    refused(RUN_FORMAT, run, "run.json is missing")


def test_an_out_of_date_manifest_costs_no_files(tmp_path):
    run = stored("run", tmp_path)
    memory = run / RUN_FORMAT.read(run).memory.name
    memory.rename(run / "memory.0123456789ab.safetensors")
    before = contents(run)
    with pytest.raises(ClickException, match=f"{memory.name} is missing"):
        command("train", write_data(tmp_path / "data", DOMAINS[2:]), "--run", run)
    assert contents(run) == before
