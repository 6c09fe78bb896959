"""A run can resemble its recordings, so only its owner may read it."""

import os
import stat
from pathlib import Path

import pytest

from foil_edge.storage.formats import Format, Versioned
from foil_edge.storage.writing import writing

RUN, MODEL = (Format(noun, 1, Versioned, "train") for noun in ("run", "model"))


@pytest.fixture(autouse=True)
def usual_umask():
    before = os.umask(0o022)
    yield
    os.umask(before)


def mode_while_writing(form, folder):
    with writing(form, folder) as writer:
        mode = stat.S_IMODE(folder.stat().st_mode)
        writer.publish(Versioned(version=1))
    assert stat.S_IMODE(folder.stat().st_mode) == mode
    return mode


@pytest.mark.parametrize(("form", "mode"), [(RUN, 0o700), (MODEL, 0o755)], ids=["run", "model"])
def test_a_run_is_private_from_its_next_write_and_a_model_is_not(tmp_path, form, mode):
    folder = tmp_path / "parent" / "folder"
    assert mode_while_writing(form, folder) == mode
    folder.chmod(0o755)
    assert mode_while_writing(form, folder) == mode
    assert stat.S_IMODE(folder.parent.stat().st_mode) == 0o755


def test_train_leaves_a_private_run(tiny_run):
    assert stat.S_IMODE(tiny_run.stat().st_mode) == 0o700


def test_a_drive_without_permissions_still_takes_a_run(tmp_path, monkeypatch, capsys):
    def refuse(*_):
        raise PermissionError

    monkeypatch.setattr(Path, "chmod", refuse)
    assert mode_while_writing(RUN, tmp_path / "run") == 0o755
    assert "cannot be made private" in capsys.readouterr().err
