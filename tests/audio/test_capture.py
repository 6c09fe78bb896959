"""The connection to a capture process, with children that misbehave."""

import os
from contextlib import closing

import pytest

from foil_edge.audio import capture
from foil_edge.audio.capture import Capture, Failed, Opened


@pytest.fixture
def start(tmp_path, monkeypatch):
    def start(code):
        (tmp_path / "child.py").write_text(code)
        monkeypatch.setenv("PYTHONPATH", str(tmp_path), prepend=os.pathsep)
        return closing(Capture("child", (48_000,), 30))

    return start


def test_the_child_needs_no_inherited_descriptor(start):
    code = """
import os
os.closerange(0, 256)
from foil_edge.audio.capture import Opened, serve
serve(lambda rate: [Opened(rate, 2)])
"""
    with start(code) as child:
        assert child.receive() == Opened(48_000, 2)
        assert isinstance(child.receive(), Failed)


@pytest.mark.parametrize(
    "code", ["", pytest.param("import time; time.sleep(600)", marks=pytest.mark.slow)]
)
def test_a_child_that_never_connects_is_given_up(start, monkeypatch, code):
    monkeypatch.setattr(capture, "_HUNG_S", 1)
    with start(code) as child:
        assert child.receive() == Failed("The capture process died.")
