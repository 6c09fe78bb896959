"""The commands under the lowest versions that pyproject.toml allows. Scores: test_agreement.py."""

import json
import os
import site
import subprocess

import pytest

from foil_edge.demo import SOUNDS

pytestmark = pytest.mark.slow


def run(python, *arguments, cwd, path=""):
    done = subprocess.run(
        [python, "-m", "foil_edge", *map(str, arguments)],
        capture_output=True,
        text=True,
        cwd=cwd,
        env=os.environ | {"PYTHONPATH": path},
    )
    assert done.returncode == 0, done.stderr
    return done.stdout


def test_recording_and_tables(lowest_python, demo_data, tmp_path):
    stream = demo_data.parent / "stream.wav"
    run(lowest_python, "record", "data", "dog_bark", "--input", stream, cwd=tmp_path)
    assert "default" in run(lowest_python, "evaluate", "data", cwd=tmp_path)


def test_export(lowest_python, tiny_run, demo_data, tmp_path):
    # Torch is too large to install twice, so it is borrowed, behind the lowest versions.
    (own,) = lowest_python.parents[1].glob("lib/*/site-packages")
    path = os.pathsep.join([str(own), *site.getsitepackages()])
    run(lowest_python, "export", "--int8", "--run", tiny_run, cwd=tmp_path, path=path)
    stream = demo_data.parent / "stream.wav"
    lines = run(lowest_python, "listen", "--json", "--input", stream, cwd=tmp_path).splitlines()
    assert [x["label"] for x in map(json.loads, lines) if x["type"] == "event"] == list(SOUNDS)
