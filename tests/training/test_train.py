import json
import shutil

import numpy as np
import pytest
import torch
from support import here, here_json

from foil_edge import Event, Listener, Model
from foil_edge.audio.frontend import RATE
from foil_edge.audio.wav import write_wav
from foil_edge.demo import SOUNDS, clip, recorded
from foil_edge.training import trainer
from foil_edge.training.run_io import load_run

QUICK = "--preset", "tiny", "--window", 1.28


def weights(run):
    return {
        name: (run / entry["file"]["name"]).read_bytes()
        for name, entry in json.loads((run / "run.json").read_text())["networks"].items()
    }


def copy_classes(source, target, *labels):
    for label in labels:
        shutil.copytree(source / label, target / label)
    return target


def events(model, samples):
    return [m.label for m in Listener(Model(model)).push(samples) if isinstance(m, Event)]


def test_the_experts_are_those_of_the_paper(tiny_run, demo_data):
    run = load_run(tiny_run)
    assert [network.dimensions.architecture for network in run.backbones.values()] == [
        "cnn14",
        "cnn14",
        "crnn",
        "cnn14",
        "cnn14",
    ]
    assert all(domain.held_out_accuracy["macro"] > 70 for domain in run.domains)
    (result,) = here_json("evaluate", demo_data, "--run", tiny_run)
    assert min(each["macro"] for each in result["domains"].values()) > 95


@pytest.mark.parametrize("recipe", ["sketch", "foil"])
def test_a_domain_is_added_without_the_old_audio_and_old_experts_never_change(
    demo_data, tmp_path, recipe
):
    data, run = tmp_path / "data", tmp_path / "run"
    copy_classes(demo_data / "1-studio", data / "studio", "beep", "bell", "knock")
    here("train", data, "--run", run, "--recipe", recipe, *QUICK)
    before = weights(run)
    for path in list(data.rglob("*.wav"))[1:]:
        path.unlink()
    copy_classes(demo_data / "2-kitchen", data / "kitchen", "bell", "knock", "siren")
    assert "studio is learned already" in here("train", data, "--run", run).stderr
    shutil.rmtree(data)

    assert len(weights(run)) == 3
    assert before.items() <= weights(run).items()
    assert {path.suffix for path in run.iterdir() if not path.name.startswith(".")} == {
        ".json",
        ".safetensors",
    }
    lines = here_json(
        "classify",
        *demo_data.glob("1-studio/beep/*"),
        *demo_data.glob("2-kitchen/siren/*"),
        "--run",
        run,
    )
    assert np.mean([line["label"] in line["file"].split("/")[-2] for line in lines]) > 0.9


def test_short_sounds_in_long_padded_clips_are_heard_over_a_live_microphone(tmp_path):
    rng = np.random.default_rng(0)
    for label, make in SOUNDS.items():
        for take in range(6):
            seconds = 20 if label == "knock" else 0
            write_wav(
                tmp_path / "data" / label / f"{take}.wav",
                np.pad(0.2 * make(rng)[: RATE * 3 // 4], (0, seconds * RATE)),
            )
    here("train", tmp_path / "data", "--run", tmp_path / "run", *QUICK)
    here(
        "export",
        "--int8",
        "--run",
        tmp_path / "run",
        "--model",
        tmp_path / "model",
        "--format",
        "tflite",
    )
    assert events(tmp_path / "model", np.zeros(5 * RATE)) == []
    # The generated sounds stop dead, with a click that no real one has.
    whole = [make(rng) for make in SOUNDS.values()]
    faded = [sound * np.minimum(1, np.arange(len(sound))[::-1] / (RATE / 5)) for sound in whole]
    live = [recorded(np.pad(sound, (RATE // 4, 4 * RATE)), "1-studio", rng) for sound in faded]
    assert events(tmp_path / "model", np.concatenate(live)) == list(SOUNDS)


def test_one_class_with_background_and_then_background_alone(demo_data, tmp_path):
    rng, run, model = np.random.default_rng(0), tmp_path / "run", tmp_path / "model"
    first = copy_classes(demo_data / "1-studio", tmp_path / "first", "beep")
    write_wav(first / "Background" / "room.wav", recorded(np.zeros(10 * RATE), "1-studio", rng))
    here("train", first, "--run", run, *QUICK)
    before = weights(run)
    shutil.copytree(demo_data / "1-studio" / "siren", tmp_path / "later" / "background")
    here("train", tmp_path / "later", "--run", run, "--domain", "street")
    here("export", "--int8", "--run", run, "--model", model, "--format", "tflite")
    assert weights(run) == before
    assert Model(model).classes == ["beep"]
    assert events(model, clip("beep", "1-studio", rng, 5)) == ["beep"]
    assert events(model, clip("siren", "1-studio", rng, 5)) == []


def test_an_interrupted_training_resumes_to_the_same_run(demo_data, tmp_path, hasty, monkeypatch):
    flags, save = (demo_data / "1-studio", "--window", 0.64, *hasty), trainer._save
    here("train", *flags, "--run", tmp_path / "straight")

    def save_and_stop(path, network, optimizer, step):
        save(path, network, optimizer, step)
        if step == 5:
            raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr(trainer, "SAVE_EVERY_S", 0)
        patch.setattr(trainer, "_save", save_and_stop)
        here("train", *flags, "--run", tmp_path / "resumed", ok=False)
    assert "resuming at step 5" in here("train", *flags, "--run", tmp_path / "resumed").stderr
    assert (tmp_path / "resumed/run.json").read_text() == (
        tmp_path / "straight/run.json"
    ).read_text()
    here("train", *flags, "--run", tmp_path / "other", "--seed", 1)
    assert weights(tmp_path / "other") != weights(tmp_path / "straight")


def test_validation_clips_reach_the_final_classifier(tiny_run):
    run = load_run(tiny_run)
    assert len(run.system.embeddings.labels) > 3 * run.settings.sizes.rows
    assert torch.equal(run.system.embeddings.labels.unique(), torch.arange(4))


def test_every_bad_file_is_listed_before_training(demo_data, tmp_path):
    data = copy_classes(demo_data / "1-studio", tmp_path / "data" / "a", "beep")
    (data / "beep" / "empty.wav").touch()
    (data.parent / "b" / "bell").mkdir(parents=True)
    (data.parent / "b" / "bell" / "cut.wav").write_bytes(
        (data / "beep" / "0.wav").read_bytes()[:30]
    )
    said = here("train", data.parent, "--run", tmp_path / "run", ok=False).stderr
    assert all(words in said for words in ("empty.wav", "cut.wav", "bell has one clip"))
    assert "Learning" not in said
    assert not (tmp_path / "run").exists()


@pytest.mark.parametrize(
    ("text", "flags", "cause"),
    [
        ("presets = 'tiny'", [], "unknown field `presets`"),
        ("[sizes]\nwidht = 3", [], "unknown field `widht`"),
        ("[sizes]\nwidth = 0", [], ">= 1"),
        ("[method]\nreplay = 'audio'", [], "'audio'"),
        ("", ["--recipe", "best"], "no recipe 'best'"),
        ("", ["--window", 3], "multiple of 0.32"),
        ("window = 1.92", ["--window", 4], "window is 1.92 s"),
        ("recipe = 'foil'", [], "recipe is sketch"),
        ("", ["--from", "starter"], "did not start from"),
    ],
)
def test_bad_settings_are_named(tiny_run, demo_data, tmp_path, text, flags, cause):
    (tmp_path / "settings.toml").write_text(text)
    result = here(
        "train",
        demo_data,
        "--run",
        tiny_run,
        "--config",
        tmp_path / "settings.toml",
        *flags,
        ok=False,
    )
    assert cause in result.stderr


def test_background_alone_cannot_begin_a_run(demo_data, tmp_path):
    shutil.copytree(demo_data / "1-studio" / "beep", tmp_path / "data" / "background")
    assert (
        "no training clips of any class"
        in here("train", tmp_path / "data", "--run", tmp_path / "run", ok=False).stderr
    )
