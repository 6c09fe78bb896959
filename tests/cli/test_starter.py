import numpy as np
import pytest
from support import here_json, public_data

from foil_edge import STARTER_MODEL, Event, Listener, Model
from foil_edge.audio.decode import read_audio
from foil_edge.audio.frontend import RATE
from foil_edge.starter import STARTER_RUN
from foil_edge.training.run_io import load_run


def labels_heard(audio):
    listener = Listener(Model(STARTER_MODEL))
    messages = listener.push(audio) + listener.finish()
    return {each.label for each in messages if isinstance(each, Event)}


@pytest.mark.parametrize(
    ("name", "labels"), [("synthetic_speech", set()), ("dog_and_baby", {"dog_bark", "baby_cry"})]
)
def test_the_starter_ignores_speech_and_hears_two_sounds_at_once(name, labels):
    assert labels_heard(read_audio(public_data(f"cases/{name}.flac"))) == labels


@pytest.mark.parametrize(("hz", "amplitude"), [(50, 0.003), (120, 0.03)])
def test_a_steady_hum_raises_no_event(hz, amplitude):
    time_s = np.arange(20 * RATE) / RATE
    hum = sum(np.sin(2 * np.pi * hz * overtone * time_s) / overtone for overtone in (1, 2, 3))
    hiss = np.random.default_rng(0).normal(0, 3e-4, len(hum))
    assert not labels_heard((amplitude * hum + hiss).astype(np.float32))


def test_the_starter_is_small_and_its_model_is_its_runs():
    files = [*STARTER_MODEL.iterdir(), *STARTER_RUN.iterdir()]
    assert sum(file.stat().st_size for file in files) <= 16_500_000
    assert Model(STARTER_MODEL).manifest.run_fingerprint == load_run(STARTER_RUN).fingerprint()


def test_the_starter_can_be_taught(demo_data, tmp_path, hasty):
    before = sorted(STARTER_RUN.iterdir())
    flags = "--from", "starter", "--domain", "1-studio", "--run", tmp_path, *hasty
    (result,) = here_json("train", demo_data, *flags)
    assert result["classes"] == [*Model(STARTER_MODEL).classes, "beep", "bell", "knock", "siren"]
    assert sorted(STARTER_RUN.iterdir()) == before
