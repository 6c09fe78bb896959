import os
from pathlib import Path

os.environ["ORT_DISABLE_TELEMETRY"] = "1"
# Tiny networks gain nothing from threads, and one gives the same weights on any number of cores.
# NumPy reads this when it is imported.
os.environ["OMP_NUM_THREADS"] = "1"
os.environ["FOIL_HOME"] = os.devnull  # the tests must not find a base that the user has pulled

import pytest
from filelock import FileLock
from hypothesis import settings
from support import foil, public_data

from foil_edge.demo import write_demo

settings.register_profile("quick", derandomize=True, deadline=None, max_examples=25, database=None)
settings.load_profile("quick")


@pytest.fixture(scope="session")
def built(tmp_path_factory, worker_id):
    """Where things that are slow to make go, for all workers. FOIL_TEST_CACHE keeps them."""
    own = tmp_path_factory.getbasetemp()
    shared = own if worker_id == "master" else own.parent
    folder = Path(os.environ.get("FOIL_TEST_CACHE") or shared / "built")
    folder.mkdir(exist_ok=True)
    return folder


@pytest.fixture(scope="session")
def demo_data(built):
    """DATA/<domain>/<class>/*.wav. Beside it, stream.wav has each class once, 6 s apart."""
    with FileLock(built / "data.lock"):
        if not (built / "stream.wav").exists():
            write_demo(built)
    return built / "data"


@pytest.fixture(scope="session")
def tiny_run(built, demo_data):
    with FileLock(built / "run.lock"):
        if not (built / "run" / "run.json").exists():
            foil("train", demo_data, "--run", built / "run", "--preset", "tiny", "--window", 1.92)
    return built / "run"


@pytest.fixture(scope="session")
def tiny_model(built, tiny_run):
    with FileLock(built / "model.lock"):
        if not (built / "model" / "model.json").exists():
            foil("export", "--int8", "--run", tiny_run, "--model", built / "model")
    return built / "model"


@pytest.fixture(scope="session")
def base_home(built):
    """A FOIL_HOME with the real mn04 in it. It takes minutes, so only slow tests use it."""
    with FileLock(built / "home.lock"):
        if not (built / "home" / "base.txt").exists():
            environment = os.environ | {"FOIL_HOME": str(built / "home")}
            foil("pull", "--file", public_data("pretrained/mn04_as.pt"), env=environment)
    return built / "home"


@pytest.fixture(scope="session")
def hasty(tmp_path_factory):
    """Flags for training that goes through every motion and learns next to nothing."""
    path = tmp_path_factory.mktemp("settings") / "hasty.toml"
    path.write_text(
        'preset = "tiny"\n[sizes]\nwidth = 2\nleast_steps = 12\nmost_steps = 12\nrows = 32\n'
        "replay_examples = 8\nreplay_steps = 2\nmlp_epochs = 2\nclassifier_epochs = 5\n"
    )
    return "--config", path
