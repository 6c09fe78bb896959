"""`teach`, `undo` and `classes` under SIGKILL at 20 random moments, and two at once."""

import multiprocessing
import random
import shutil
import signal
import subprocess

import pytest
from msgspec.structs import replace
from storage import victim
from support import COMMAND, here
from teaching.clips import write_clips

from foil_edge import Model
from foil_edge.runtime.manifest import MODEL_FORMAT
from foil_edge.teaching import teach
from foil_edge.training.run_io import RUN_FORMAT

pytestmark = pytest.mark.slow

KILLS = 20


def state(form, folder):
    """It verifies every file, those of the history too."""
    here("info", folder)
    manifest = form.read(folder)
    return replace(manifest, history=[step.action for step in manifest.history])


@pytest.fixture
def taught(model, tmp_path):
    teach(write_clips(tmp_path / "first" / "ding", "bell", 1), model)
    return model


@pytest.mark.parametrize("name", ["teach", "undo", "classes", "classes of a run"])
def test_a_kill_leaves_the_state_before_or_after(name, taught, run, data, tmp_path):
    form, source = (RUN_FORMAT, run) if "run" in name else (MODEL_FORMAT, taught)
    folder, log = tmp_path / "out", tmp_path / "moments"
    words = {"teach": ["teach", write_clips(data / "tap", "knock", 1)], "undo": ["undo"]}
    arguments = [*words.get(name, ["classes", "remove", "bell"]), f"--{form.noun}", folder]
    processes = multiprocessing.get_context("forkserver")
    processes.set_forkserver_preload(["storage.victim", "foil_edge.training.editing"])

    def attempt(fatal=None):
        shutil.rmtree(folder, ignore_errors=True)
        shutil.copytree(source, folder)
        child = processes.Process(target=victim.run, args=(arguments, folder, log, fatal))
        child.start()
        child.join()
        return child.exitcode

    assert attempt() == 0
    states, reached = [state(form, source), state(form, folder)], set()
    moments = list(range(len(log.read_text().split())))
    random.Random(0).shuffle(moments)
    for moment in (moments * KILLS)[:KILLS]:
        assert attempt(moment) == -signal.SIGKILL
        reached.add(at := states.index(state(form, folder)))
        if at == 0:
            here(*arguments)
            assert state(form, folder) == states[1]
    assert reached == {0, 1}


@pytest.mark.parametrize("name", ["teach", "undo", "classes"])
def test_of_two_at_once_each_is_done_or_refused(name, taught, tmp_path):
    here("classes", "rename", "ding", "dong", "--model", taught)
    pair = {
        "teach": [["teach", write_clips(tmp_path / n / n, "knock", 1, ord(n))] for n in "ab"],
        "undo": [["undo"]] * 2,
        "classes": [["classes", "remove", label] for label in ("beep", "bell")],
    }[name]
    children = [
        subprocess.Popen([*COMMAND, *each, "--model", taught], stderr=subprocess.PIPE, text=True)
        for each in pair
    ]
    errors = [child.communicate()[1] for child in children]
    done = sum(child.returncode == 0 for child in children)
    assert done >= 1 and done + sum("Another foil-edge" in text for text in errors) == 2
    assert len(state(MODEL_FORMAT, taught).history) == 2 + (-done if name == "undo" else done)
    if name != "undo":
        change = len(Model(taught).classes) - len(Model(taught).manifest.head.classes) - 1
        assert change == (done if name == "teach" else -done)
