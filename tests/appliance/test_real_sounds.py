import numpy as np
import pytest
from rigs.microphone import VirtualMic
from rigs.process import Running
from support import public_data

from foil_edge import STARTER_MODEL
from foil_edge.audio.decode import read_audio
from foil_edge.audio.frontend import RATE

LABELS = "baby_cry", "dog_bark", "rooster"


@pytest.mark.slow
def test_the_starter_names_held_out_sounds_through_portaudio(tmp_path):
    clips = [read_audio(min(public_data(f"esc10/{label}").glob("5-*"))) for label in LABELS]
    sounds = np.concatenate([np.pad(clip[: 4 * RATE], (2 * RATE, 4 * RATE)) for clip in clips])
    room = np.resize(read_audio(public_data("ambience/bg_noise.wav")), len(sounds))
    mic = VirtualMic(tmp_path, sounds + room)
    with Running("listen", "--model", STARTER_MODEL, "--device", mic.name, env=mic.env) as listen:
        starts = [listen.expect("event", label=label)["start"] for label in LABELS]
        heard = [event["label"] for event in listen.of_type("event")]
    assert heard == ["baby_cry", "dog_bark", "dog_bark", "rooster"], "the dog pauses for 2 s"
    assert starts == pytest.approx([3, 13, 23], abs=1.5)
