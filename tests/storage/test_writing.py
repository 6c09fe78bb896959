"""Full disks, second writers and other people's folders."""

import errno
import io
import math
import os
import shutil
from contextlib import contextmanager
from functools import partial
from itertools import count
from pathlib import Path

import pytest
from click import ClickException
from msgspec.structs import replace
from storage.smallest import (
    DOMAINS,
    FIXTURES,
    command,
    contents,
    stored,
    write_checkpoint,
    write_data,
)
from support import foil

from foil_edge.errors import FoilError
from foil_edge.runtime.manifest import MODEL_FORMAT
from foil_edge.storage.durable import write_whole
from foil_edge.storage.writing import writing
from foil_edge.training.run_io import RUN_FORMAT, load_run, save_run

RUN = FIXTURES / "v1" / "run"


@pytest.fixture(scope="module")
def changed_run():
    run = load_run(RUN)
    run.gate.add_(1)
    run.networks["E1-cnn14"].network.output.bias += 1
    return run


def save(run, folder):
    with writing(RUN_FORMAT, folder) as writer:
        save_run(run, writer)


@contextmanager
def disk_full_after(calls):
    """Every later call that needs room fails. Yields the list of those that did."""
    made, failed = count(), []

    def failing(real, needs_room=lambda *_, **__: True):
        def call(*arguments, **options):
            if needs_room(*arguments, **options) and next(made) >= calls:
                failed.append(real)
                raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
            return real(*arguments, **options)

        return call

    with pytest.MonkeyPatch.context() as patch:
        for name in ("mkdir", "fsync", "replace"):
            patch.setattr(os, name, failing(getattr(os, name)))
        patch.setattr(os, "open", failing(os.open, lambda _, flags, *a, **k: flags & os.O_CREAT))
        patch.setattr(io, "open", failing(io.open, lambda _, mode="r", *a, **k: "w" in mode))
        yield failed


@pytest.mark.parametrize("is_new", [True, False])
def test_a_disk_that_fills_at_any_write_leaves_the_old_run_or_the_new(
    is_new, changed_run, tmp_path
):
    save(changed_run, tmp_path / "wanted")
    old, new, outcomes = {} if is_new else contents(RUN), contents(tmp_path / "wanted"), set()
    for calls in count():
        folder = tmp_path / str(calls) / "run" if is_new else stored("run", tmp_path / str(calls))
        try:
            with disk_full_after(calls) as failed:
                save(changed_run, folder)
        except FoilError as error:
            assert f"no room to write {folder}" in str(error)
        if not failed:
            break
        left = contents(folder)
        assert left == old or new.items() <= left.items()
        assert not list(folder.glob("*.partial"))
        outcomes.add(left == old)
        save(changed_run, folder)
        assert contents(folder) == new
    assert outcomes == {True, False}


def test_the_command_names_the_folder_when_the_system_refuses_a_write(tmp_path):
    resource = pytest.importorskip("resource")
    run, data = stored("run", tmp_path), write_data(tmp_path / "data", DOMAINS[2:])
    limit = partial(resource.setrlimit, resource.RLIMIT_FSIZE, (20_000, 20_000))
    done = foil("train", data, "--run", run, ok=False, preexec_fn=limit)
    assert f"no room to write {run}" in done.stderr
    assert contents(run) == contents(RUN)


def test_a_second_writer_is_refused_and_disturbs_nothing(tmp_path):
    model = tmp_path / "model"
    with writing(MODEL_FORMAT, model) as writer:
        file = writer.add("graph", "tflite", b"in hand")
        with pytest.raises(FoilError, match="Another foil-edge"), writing(MODEL_FORMAT, model):
            pass
        done = foil("export", "--run", RUN, "--model", model, ok=False)
        assert f"Another foil-edge is writing {model}" in done.stderr
        assert contents(model) == {file.name: b"in hand"}
    assert not model.exists()


@pytest.mark.parametrize("form", [RUN_FORMAT, MODEL_FORMAT], ids=["run", "model"])
@pytest.mark.parametrize("name", ["notes.txt", ".git", "weights.safetensors", "model.json"])
def test_a_folder_of_other_files_is_left_untouched(form, name, tmp_path):
    (tmp_path / name).write_text("{}")
    with pytest.raises(FoilError, match=str(tmp_path)), writing(form, tmp_path):
        pass
    assert [(path.name, path.read_text()) for path in tmp_path.iterdir()] == [(name, "{}")]


def test_no_command_writes_over_a_run_but_train(tmp_path):
    run, checkpoint = stored("run", tmp_path), write_checkpoint(tmp_path / "baseline.pth")
    for arguments, cause in (
        (["export", "--run", run, "--model", run], "other files than a model"),
        (["distill", "--run", run, "--out", run], "already holds a run"),
        (["import", checkpoint, "--run", run], "already holds a run"),
    ):
        with pytest.raises(ClickException, match=cause):
            command(*arguments)
        assert contents(run) == contents(RUN)


def test_a_model_copied_into_a_runs_folder_shares_it(changed_run, tmp_path):
    folder, model = stored("run", tmp_path), FIXTURES / "v1" / "model"
    shutil.copytree(model, folder, dirs_exist_ok=True)
    (folder / "notes.txt").write_text("mine")
    before = contents(folder)
    with writing(MODEL_FORMAT, folder) as writer:
        writer.publish_text(before["model.json"])
    assert contents(folder) == before
    save(changed_run, folder)
    assert (contents(model) | {"notes.txt": b"mine"}).items() <= contents(folder).items()


def test_a_manifest_that_vanishes_under_a_writer_takes_no_files_with_it(changed_run, tmp_path):
    run = stored("run", tmp_path)
    with writing(RUN_FORMAT, run) as writer:
        save_run(changed_run, writer)
        (run / "run.json").unlink()
        before = contents(run)
    assert contents(run) == before


def test_an_interrupt_just_after_the_manifest_is_replaced(changed_run, tmp_path, monkeypatch):
    run = stored("run", tmp_path)

    def interrupted(path, *given):
        write_whole(path, *given)
        if path.name == "run.json":
            raise KeyboardInterrupt

    monkeypatch.setattr("foil_edge.storage.writing.write_whole", interrupted)
    with pytest.raises(KeyboardInterrupt):
        save(changed_run, run)
    assert load_run(run).gate.equal(changed_run.gate)


def test_a_manifest_that_could_not_be_read_back_is_not_published(tmp_path):
    run = stored("run", tmp_path)
    with pytest.raises(FoilError, match="left as it was"), writing(RUN_FORMAT, run) as writer:
        memory = writer.add("memory", "safetensors", b"new")
        writer.publish(replace(RUN_FORMAT.read(run), memory=memory, thresholds=[math.nan] * 2))
    assert contents(run) == contents(RUN)


def test_writing_again_mends_a_damaged_file_and_leaves_whole_ones_alone(tmp_path):
    run = stored("run", tmp_path)
    damaged, *whole = run.glob("E*.safetensors")
    damaged.write_bytes(b"")
    inodes = [path.stat().st_ino for path in whole]
    save(load_run(RUN), run)
    assert damaged.read_bytes() == (RUN / damaged.name).read_bytes()
    assert [path.stat().st_ino for path in whole] == inodes


@pytest.mark.parametrize("existed", [True, False])
def test_a_failed_first_write_leaves_nothing(existed, tmp_path):
    folder = tmp_path if existed else tmp_path / "run"
    with pytest.raises(ClickException, match="not a PyTorch checkpoint"):
        command("import", Path(__file__), "--run", folder)
    assert not list(tmp_path.iterdir())
