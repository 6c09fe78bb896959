"""What tests in several folders share."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from click.testing import CliRunner

from foil_edge.cli.main import main

ROOT = Path(__file__).parents[1]
COMMAND = [sys.executable, "-m", "foil_edge"]


def need(present, what):
    """Skip a test that lacks something from outside the project. CI must have it."""
    if not present:
        (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)(f"needs {what}")


def need_program(name):
    path = shutil.which(name, path=os.pathsep.join([os.environ["PATH"], "/usr/sbin"]))
    need(path, f"the program {name}")
    return path


def public_data(name=""):
    path = ROOT.parent / "shared" / "data" / name
    need(path.exists(), f"the public recordings in ../shared/data/{name}")
    return path


def with_latin_1_title(wav):
    """As old Windows programs tag a WAV."""
    return wav.replace(b"data", b"LIST\x12\0\0\0INFOINAM\6\0\0\0Caf\xe9!\0data", 1)


def foil(*arguments, ok=True, **options):
    """Run the command as a user would. It must succeed, or fail without a traceback."""
    done = subprocess.run(
        [*COMMAND, *map(str, arguments)], capture_output=True, text=True, **options
    )
    assert (done.returncode == 0) == ok, done.stderr
    assert "Traceback" not in done.stderr, done.stderr
    return done


def foil_json(*arguments, **options):
    return [json.loads(line) for line in foil(*arguments, "--json", **options).stdout.splitlines()]


def here(*arguments, ok=True):
    """Like `foil`, but in this process, which has paid for importing torch already."""
    result = CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False)
    assert (result.exit_code == 0) == ok, result.stderr
    return result


def here_json(*arguments):
    return [json.loads(line) for line in here(*arguments, "--json").stdout.splitlines()]
