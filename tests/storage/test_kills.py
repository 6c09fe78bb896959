"""SIGKILL at 20 random moments, and the last, of each command that writes a folder."""

import multiprocessing
import random
import shutil
import signal

import pytest
from msgspec.structs import replace
from storage import victim
from storage.smallest import (
    DOMAINS,
    FIXTURES,
    SETTINGS,
    command,
    contents,
    train,
    write_checkpoint,
    write_data,
)

from foil_edge.runtime.manifest import MODEL_FORMAT
from foil_edge.storage.writing import writing
from foil_edge.training.run_io import RUN_FORMAT

KILLS = {"disk": 15, "work": 5}
STORED = FIXTURES / "v1"
# The children are forks of one process that has imported these, and has started no threads.
PRELOAD = [
    "torch._dynamo",
    "foil_edge.training.train",
    "foil_edge.training.distill",
    "foil_edge_export.exporter",
]


def training(work, folder):
    """Two domains into a new run, so that there is a first save and a later one."""
    (work / "settings.toml").write_text(SETTINGS)
    data = write_data(work / "data", DOMAINS[:2])
    return ["train", data, "--run", folder, "--config", work / "settings.toml"], None


def importing(work, folder):
    return ["import", write_checkpoint(work / "baseline.pth"), "--run", folder], None


def distilling(work, folder):
    teacher = train(write_data(work / "data", DOMAINS[:2]), work / "source")
    return ["distill", "--run", teacher, "--out", folder], None


def exporting(work, folder):
    source = shutil.copytree(STORED / "run", work / "source")
    return ["export", "--run", source, "--model", folder, "--format", "onnx"], STORED / "model"


@pytest.mark.slow
@pytest.mark.parametrize("scene", [training, importing, distilling, exporting])
def test_a_kill_leaves_a_whole_state_and_the_command_then_succeeds(scene, tmp_path):
    folder, log = tmp_path / "out", tmp_path / "moments"
    arguments, earlier = scene(tmp_path, folder)
    source = contents(tmp_path / "source")
    form = MODEL_FORMAT if scene is exporting else RUN_FORMAT
    processes = multiprocessing.get_context("forkserver")
    processes.set_forkserver_preload(PRELOAD)

    def attempt(*more, fatal=None):
        child = processes.Process(target=victim.run, args=([*arguments, *more], folder, log, fatal))
        child.start()
        child.join()
        return child.exitcode

    def reset():
        shutil.rmtree(folder, ignore_errors=True)
        if earlier:
            shutil.copytree(earlier, folder)

    reset()
    states = [contents(folder)]
    if scene is training:
        assert attempt("--domain", DOMAINS[0]) == 0
        states.append(contents(folder))
        reset()
    assert attempt() == 0
    states.append(contents(folder))
    kinds, rng = log.read_text().split(), random.Random(0)
    moments = [
        moment
        for kind, kills in KILLS.items()
        for moment in rng.sample([at for at, each in enumerate(kinds) if each == kind], kills)
    ]
    moments.append(len(kinds) - 1)  # few moments follow the last save, so a sample can miss it

    manifests, reached = [state.get(form.manifest_name) for state in states], set()
    for moment in moments:
        reset()
        assert attempt(fatal=moment) == -signal.SIGKILL
        left = contents(folder)
        reached.add(at := manifests.index(left.get(form.manifest_name)))
        assert states[at].items() <= left.items()
        if form.holds(folder):
            command("info", folder)
            if scene in (importing, distilling):
                continue  # it had finished, and would now refuse to write over its run
        assert attempt() == 0
        if form.read(folder).history:  # going on from a first save is a step of its own
            with writing(form, folder) as writer:
                writer.publish(replace(form.read(folder), history=[]))
        assert states[-1].items() <= contents(folder).items()
        if at < len(states) - 1:
            assert contents(folder) == states[-1]
    assert reached == set(range(len(states)))
    assert contents(tmp_path / "source") == source
