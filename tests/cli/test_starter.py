from support import here_json

from foil_edge import STARTER_MODEL, Model
from foil_edge.starter import STARTER_RUN
from foil_edge.training.run_io import load_run


def test_the_starter_is_small_and_its_model_is_its_runs():
    files = [*STARTER_MODEL.iterdir(), *STARTER_RUN.iterdir()]
    assert sum(file.stat().st_size for file in files) <= 10_000_000
    assert Model(STARTER_MODEL).manifest.run_fingerprint == load_run(STARTER_RUN).fingerprint()


def test_the_starter_can_be_taught(demo_data, tmp_path, hasty):
    before = sorted(STARTER_RUN.iterdir())
    flags = "--from", "starter", "--domain", "1-studio", "--run", tmp_path, *hasty
    (result,) = here_json("train", demo_data, *flags)
    assert result["classes"] == [*Model(STARTER_MODEL).classes, "beep", "bell", "knock", "siren"]
    assert sorted(STARTER_RUN.iterdir()) == before
