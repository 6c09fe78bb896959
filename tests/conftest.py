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


def pytest_collection_modifyitems(items):
    """While one worker trains the tiny run, the other starts on files that do not need it."""
    waiting = {item.path for item in items if "tiny_run" in item.fixturenames}
    items.sort(key=lambda item: item.path not in waiting)


@pytest.fixture(scope="session")
def built(tmp_path_factory, worker_id):
    """Where things that are slow to make go. FOIL_TEST_CACHE keeps them from run to run."""
    own = tmp_path_factory.getbasetemp()
    shared = own if worker_id == "master" else own.parent
    folder = Path(os.environ.get("FOIL_TEST_CACHE") or shared / "built")
    folder.mkdir(exist_ok=True)
    return folder


def once(path, make):
    """The first worker that needs `path` makes it, and the others wait."""
    with FileLock(f"{path}.lock"):
        if not path.exists():
            make()
    return path


@pytest.fixture(scope="session")
def demo_data(built):
    """DATA/<domain>/<class>/*.wav. Beside it, stream.wav has each class once, 6 s apart."""
    return once(built / "data", lambda: write_demo(built))


@pytest.fixture(scope="session")
def tiny_run(built, demo_data):
    flags = "--run", built / "run", "--preset", "tiny", "--window", 1.92
    return once(built / "run", lambda: foil("train", demo_data, *flags))


@pytest.fixture(scope="session")
def tiny_model(built, tiny_run):
    flags = "--run", tiny_run, "--model", built / "model"
    return once(built / "model", lambda: foil("export", "--int8", *flags))


@pytest.fixture(scope="session")
def base_home(built):
    """A FOIL_HOME with the real mn04 in it. It takes minutes, so only slow tests use it."""
    checkpoint = public_data("pretrained/mn04_as.pt")
    environment = os.environ | {"FOIL_HOME": str(built / "home")}
    return once(built / "home", lambda: foil("pull", "--file", checkpoint, env=environment))


@pytest.fixture(scope="session")
def hasty(tmp_path_factory):
    """Flags for training that goes through every motion and learns next to nothing."""
    path = tmp_path_factory.mktemp("settings") / "hasty.toml"
    path.write_text(
        'preset = "tiny"\n[sizes]\nwidth = 2\nleast_steps = 12\nmost_steps = 12\nrows = 32\n'
        "replay_examples = 8\nreplay_steps = 2\nmlp_epochs = 2\nclassifier_epochs = 5\n"
    )
    return "--config", path
