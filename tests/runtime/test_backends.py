"""A loaded graph does not depend on its file."""

import os
import shutil
import subprocess
import sys

import pytest

from foil_edge.errors import FoilError
from foil_edge.runtime.backends import SESSION_OF_FORMAT
from foil_edge.starter import STARTER_MODEL

PADDING_BYTES = 48 << 20
# In a process of its own, since the fault is a SIGBUS.
OVERWRITE = """
import sys
from pathlib import Path
from ai_edge_litert import interpreter
from foil_edge.runtime.backends import LiteRtSession
from foil_edge.runtime.memory import private_memory_bytes

path, memory = Path(sys.argv[1]), private_memory_bytes()
session = LiteRtSession(path, 1)
expected = session.run(session.blank_inputs())[0]
for content in (b"", bytes([0x55]) * (2 << 20)):  # as `cp` begins, and as it goes on
    path.write_bytes(content)
    assert (session.run(session.blank_inputs())[0] == expected).all()
print(private_memory_bytes() - memory)
"""

linux = pytest.mark.skipif(sys.platform != "linux", reason="other systems copy into memory")


@pytest.fixture
def large_graph(tmp_path):
    path = tmp_path / "large.tflite"
    shutil.copyfile(min(STARTER_MODEL.glob("*-step.*.tflite")), path)
    os.truncate(path, path.stat().st_size + PADDING_BYTES)
    return path


@linux
def test_a_large_graph_can_be_overwritten_and_is_not_copied_into_memory(large_graph, tmp_path):
    (temporary := tmp_path / "temporary").mkdir()
    grown_bytes = subprocess.check_output(
        [sys.executable, "-c", OVERWRITE, large_graph], env=os.environ | {"TMPDIR": str(temporary)}
    )
    assert int(grown_bytes) < PADDING_BYTES / 2
    assert not list(temporary.iterdir())


@linux
def test_no_room_for_the_copy_names_the_remedy(large_graph, tmp_path, monkeypatch):
    monkeypatch.setenv("TMPDIR", str(tmp_path / "gone"))
    with pytest.raises(FoilError, match=r"gone: No such file.*Set TMPDIR"):
        SESSION_OF_FORMAT["tflite"](large_graph, 1)


@pytest.mark.parametrize("length", [0, 1000])
@pytest.mark.parametrize("suffix", SESSION_OF_FORMAT)
def test_a_graph_that_is_cut_off_as_it_loads_is_refused(tmp_path, suffix, length):
    path = tmp_path / f"graph.{suffix}"
    path.write_bytes(min(STARTER_MODEL.glob(f"*.{suffix}")).read_bytes()[:length])
    with pytest.raises(FoilError, match=f"graph.{suffix} cannot be loaded"):
        SESSION_OF_FORMAT[suffix](path, 1)
