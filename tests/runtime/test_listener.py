import numpy as np
import pytest
import soxr
from hypothesis import given, settings
from hypothesis import strategies as st
from support import here, here_json

from foil_edge import Event, EventEnd, Listener, Model, Scores
from foil_edge.audio.decode import read_audio
from foil_edge.audio.frontend import PANNS, RATE
from foil_edge.demo import SOUNDS, clip, recorded
from foil_edge.runtime.stream import Stream
from foil_edge.training.run_io import load_run


@pytest.fixture(scope="module")
def model(tiny_model):
    return Model(tiny_model)


@pytest.fixture(scope="module")
def audio(demo_data):
    return read_audio(demo_data.parent / "stream.wav")


def heard(listener, *pieces):
    return [message for piece in pieces for message in listener.push(piece)] + listener.finish()


def room(seconds, seed=0):
    return recorded(np.zeros(int(seconds * RATE)), "2-kitchen", np.random.default_rng(seed))


@pytest.mark.parametrize("backend", ["litert", "onnx"])
def test_each_sound_gives_one_event_and_one_end(tiny_model, audio, backend):
    messages = heard(Listener(Model(tiny_model, backend)), audio)
    assert [(type(m), m.label) for m in messages] == [
        (kind, label) for label in SOUNDS for kind in (Event, EventEnd)
    ]
    assert [m.start for m in messages[::2]] == pytest.approx([0.5, 6.5, 12.5, 18.5], abs=0.7)


@settings(max_examples=10)
@given(cuts=st.lists(st.integers(0, 3 * RATE), max_size=20))
def test_any_chunking_gives_the_same_scores(model, audio, cuts):
    start = audio[: 3 * RATE]
    whole = heard(Listener(model, scores=True), start)
    assert heard(Listener(model, scores=True), *np.split(start, sorted(cuts))) == whole
    assert [m.time for m in whole if isinstance(m, Scores)] == [
        round(0.32 * n, 2) for n in range(1, 10)
    ]


def test_from_the_first_hop_on_a_stream_is_the_network_on_the_whole_recording(
    model, tiny_run, audio
):
    import torch

    frames, stream = PANNS.log_mel(audio)[:128], Stream(model)
    before = np.full((1024, 64), -100, np.float32)
    for end in range(32, 129, 32):
        whole = torch.from_numpy(np.concatenate([before, frames[:end]]))[None]
        for ours, member in zip(
            stream.step(frames[end - 32 : end]), load_run(tiny_run).networks.values(), strict=True
        ):
            assert (
                torch.cosine_similarity(torch.from_numpy(ours), member.network(whole, 6)[0], 0)
                > 0.995
            )


@pytest.mark.parametrize("label", SOUNDS)
def test_a_sound_at_the_very_start_is_heard(model, label):
    rng = np.random.default_rng(1)
    samples = recorded(np.pad(SOUNDS[label](rng), (0, RATE)), "1-studio", rng)
    assert [m.label for m in heard(Listener(model), samples) if isinstance(m, Event)] == [label]


@pytest.mark.parametrize("gain", [0, 0.03, 1, 10])
def test_silence_and_room_noise_raise_nothing(model, gain):
    assert heard(Listener(model), gain * room(10)) == []


def test_an_input_that_begins_with_zeros_raises_nothing(model):
    assert heard(Listener(model), np.zeros(3200), room(5)) == []


def test_other_rates_and_channels(model, audio):
    stereo = np.repeat((soxr.resample(audio, RATE, 44_100) * 32767).astype(np.int16)[:, None], 2, 1)
    events = [m for m in heard(Listener(model, rate=44_100), stereo) if isinstance(m, Event)]
    assert [event.label for event in events] == list(SOUNDS)


def test_nothing_spans_a_gap(model, audio):
    listener = Listener(model, scores=True)
    assert any(isinstance(m, Event) for m in listener.push(audio[: 2 * RATE]))
    assert [type(m) for m in listener.skip(8.0)] == [EventEnd]
    assert heard(listener, room(2)) == heard(Listener(model, scores=True, start_s=10.0), room(2))


def test_nan_poisons_nothing(model, audio):
    spoiled = audio.copy()
    spoiled[4 * RATE : 4 * RATE + 3] = np.nan, np.inf, -np.inf
    messages = heard(Listener(model, scores=True), spoiled)
    assert all(
        np.isfinite(list(m.scores.values())).all() for m in messages if isinstance(m, Scores)
    )
    assert [m.label for m in messages if isinstance(m, Event)] == list(SOUNDS)


def test_the_networks_rest_in_quiet_and_miss_nothing(model, monkeypatch):
    rng, steps, step = np.random.default_rng(2), [], Stream.step
    samples = np.concatenate(
        [part for label in SOUNDS for part in (room(20), clip(label, "2-kitchen", rng))]
    )
    awake = [m for m in heard(Listener(model, scores=True), samples) if isinstance(m, Event)]
    monkeypatch.setattr(Stream, "step", lambda self, hop: steps.append(1) or step(self, hop))
    resting = [m for m in heard(Listener(model), samples) if isinstance(m, Event)]
    assert resting == awake
    assert len(awake) == 4
    assert len(steps) < 0.75 * len(samples) / RATE / 0.32


def test_evaluate_scores_continuous_audio(tiny_model, demo_data, tmp_path):
    table = tmp_path / "events.csv"
    table.write_text("Start;End;Class\n0,1;1,7;Beep\n6,1;7,7;siren\n12,1;13,7;knock\n")
    flags = demo_data.parent / "stream.wav", "--model", tiny_model, "--events", table
    (score,) = here_json("evaluate", *flags)
    assert (score["sounds"], score["found"], score["wrong_label"], score["false_events"]) == (
        3,
        2,
        1,
        1,
    )
    assert score["false_events_per_hour"] == pytest.approx(3600 / 24)
    assert 0.3 < score["median_delay_s"] < 1.5
    table.write_text("start,end,class\n1,2,dog\n")
    assert "'dog' is none of the model's classes" in here("evaluate", *flags, ok=False).stderr
