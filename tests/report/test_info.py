import json
import subprocess
import sys

import pytest
from click import ClickException
from storage.smallest import CLASSES, DOMAINS, command, stored


@pytest.mark.parametrize("kind", ["run", "model"])
def test_it_describes_a_folder(kind, tmp_path, capsys):
    folder = stored(kind, tmp_path, "v2")
    command("info", folder)
    text = capsys.readouterr().out
    assert all(
        word in text for word in (f"a {kind} of format 2", *CLASSES, *DOMAINS[:2], "E2-crnn")
    )
    command("info", folder, "--json")
    about, manifest = json.loads(capsys.readouterr().out), folder / f"{kind}.json"
    size_bytes = sum(path.stat().st_size for path in folder.iterdir() if path != manifest)
    expected = json.loads(manifest.read_text())
    del expected["checksum"]
    expected |= {"kind": kind, "folder": str(folder), "size_bytes": size_bytes}
    assert expected.items() <= about.items()
    steps = [step["action"] for step in about["history"]]
    assert (about["classes"], steps) == (CLASSES, [f"train: {DOMAINS[1]}"] * (kind == "run"))


def test_unnamed_it_is_the_model_or_else_the_run(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    for kind in ("run", "model"):
        stored(kind, tmp_path).rename(f"foil-{kind}")
        command("info", "--json")
        assert json.loads(capsys.readouterr().out)["kind"] == kind


def test_another_folder(tmp_path):
    with pytest.raises(ClickException, match=f"no run or model in {tmp_path}"):
        command("info", tmp_path)


def test_a_model_needs_nothing_of_training(tmp_path):
    program = (
        "import sys; sys.modules.update(torch=None, filelock=None, jinja2=None, matplotlib=None);"
        "from foil_edge.cli.main import main; main()"
    )
    arguments = [sys.executable, "-c", program, "info", stored("model", tmp_path)]
    assert "Every file matches" in subprocess.check_output(arguments, text=True)
