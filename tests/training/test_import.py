import shutil

import numpy as np
import pytest
import torch
from references.checkpoints import dcase_baseline, panns_cnn14
from storage.smallest import write_checkpoint
from support import foil_json, here, here_json

from foil_edge import FoilError
from foil_edge.audio.decode import read_audio
from foil_edge.audio.frontend import PANNS
from foil_edge.audio.wav import write_wav
from foil_edge.data.labels import DCASE_CLASSES
from foil_edge.demo import clip
from foil_edge.training.checkpoints import read_checkpoint
from foil_edge.training.run_io import load_run


@pytest.fixture(scope="module")
def sound(tmp_path_factory):
    path = tmp_path_factory.mktemp("sound") / "siren.wav"
    write_wav(path, clip("siren", "3-hall", np.random.default_rng(0), 4))
    return path


@pytest.fixture(scope="module")
def baseline(tmp_path_factory):
    """The reference network, and the run imported with its D2 batch norms."""
    folder, network = tmp_path_factory.mktemp("baseline"), dcase_baseline()
    torch.save(
        {f"module.{name}": tensor for name, tensor in network.state_dict().items()},
        folder / "D2.pth",
    )
    here("import", folder / "D2.pth", "--run", folder / "run", "--domain", "d2")
    return network, folder / "run"


@pytest.fixture(scope="module")
def panns(tmp_path_factory, sound):
    """The checkpoint, and what the authors' class says of `sound`."""
    path, network = tmp_path_factory.mktemp("panns") / "Cnn14.pth", panns_cnn14()
    sampler = {"pointers": np.arange(5), "loss": np.float32(0.5), "queue": [np.int64(3)]}
    torch.save(
        {"iteration": 1, "model": network.state_dict(), "sampler": sampler},
        path,
        _use_new_zipfile_serialization=False,
    )
    with torch.no_grad():
        return path, network(torch.from_numpy(read_audio(sound))[None])["clipwise_output"][
            0
        ].numpy()


def scores(sound, *flags):
    return here_json("classify", sound, *flags)[0]["scores"]


def test_the_baseline_gives_its_own_probabilities_and_exports(baseline, sound, tmp_path):
    network, run = baseline
    wanted, other = (
        network(torch.from_numpy(read_audio(sound))[None], task)[0].tolist() for task in (1, 0)
    )
    assert scores(sound, "--run", run) == pytest.approx(
        dict(zip(DCASE_CLASSES, wanted, strict=True)), abs=1e-3
    )
    assert wanted != pytest.approx(other, abs=0.01)
    here("export", "--int8", "--run", run, "--model", tmp_path)
    assert list(scores(sound, "--model", tmp_path).values()) == pytest.approx(wanted, abs=0.05)
    assert (
        "already holds a run"
        in here("import", run.parent / "D2.pth", "--run", run, ok=False).stderr
    )


def test_panns_gives_the_probabilities_of_the_authors_class(panns, sound):
    path, wanted = panns
    network = read_checkpoint(path, None)
    with torch.no_grad():
        ours = network.output(
            network(torch.from_numpy(PANNS.log_mel(read_audio(sound)))[None])
        ).sigmoid()
    assert np.abs(ours[0].numpy() - wanted).max() < 1e-3 < wanted.std()


@pytest.mark.slow
def test_panns_imports_exports_and_listens(panns, sound, tmp_path):
    (path, wanted), run, model = panns, tmp_path / "run", tmp_path / "model"
    (tmp_path / "names.csv").write_text(
        "index,mid,display_name\n" + "".join(f'{n},/m/{n},"Sound, {n}"\n' for n in range(527))
    )
    here("import", path, "--run", run, "--classes", tmp_path / "names.csv")
    assert scores(sound, "--run", run) == pytest.approx(
        {f"Sound, {n}": p for n, p in enumerate(wanted)}, abs=1e-3
    )
    here("export", "--int8", "--run", run, "--model", model)
    for backend in "litert", "onnx":
        assert (
            np.abs(
                list(scores(sound, "--model", model, "--backend", backend).values()) - wanted
            ).mean()
            < 0.03
        )
    lines = foil_json("listen", "--model", model, "--input", sound, "--scores")
    assert {len(line["scores"]) for line in lines if line["type"] == "scores"} == {527}


@pytest.mark.parametrize(
    ("names", "wanted"),
    [
        ({"beep": "Alarm", "knock": "knock", "bell": "bell"}, [*DCASE_CLASSES, "bell"]),
        ({"beep": "beep", "bell": "bell"}, ["beep", "bell"]),
    ],
)
def test_training_goes_on_from_a_checkpoint(baseline, demo_data, tmp_path, hasty, names, wanted):
    run = shutil.copytree(baseline[1], tmp_path / "run")
    for label, name in names.items():
        shutil.copytree(demo_data / "1-studio" / label, tmp_path / "data" / name)
    (result,) = here_json("train", tmp_path / "data", "--run", run, "--domain", "D3", *hasty)
    assert result["classes"] == wanted
    assert load_run(run).system.embeddings.labels.unique().tolist() == list(range(len(wanted)))
    assert list(scores(demo_data / "1-studio/bell/0.wav", "--run", run)) == wanted


def test_background_changes_no_imported_probability(baseline, demo_data, sound, tmp_path, hasty):
    run = shutil.copytree(baseline[1], tmp_path / "run")
    shutil.copytree(demo_data / "1-studio" / "beep", tmp_path / "data" / "background")
    here("train", tmp_path / "data", "--run", run, "--domain", "office", *hasty)
    assert scores(sound, "--run", run) == pytest.approx(scores(sound, "--run", baseline[1]))
    assert load_run(run).fingerprint() != load_run(baseline[1]).fingerprint()


class Trap:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return open, (str(self.path), "w")


def test_a_pickles_code_never_runs(tmp_path):
    torch.save(
        {"model": dcase_baseline().state_dict(), "extra": Trap(tmp_path / "ran")},
        tmp_path / "x.pth",
    )
    with pytest.raises(FoilError, match="more than weights"):
        read_checkpoint(tmp_path / "x.pth", None)
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"conv_block3.conv2.weight": None}, "lacks conv_block3.conv2.weight"),
        (
            {"conv_block2.conv1.weight": torch.zeros(4, 2, 5, 5)},
            r"conv_block2.conv1.weight is \(4, 2, 5, 5\)",
        ),
        ({"attention.weight": torch.zeros(1)}, "extra tensor, attention.weight"),
        ({"logmel_extractor.melW": torch.zeros(257, 64)}, "not the 32 kHz"),
        ({"fc.bias": torch.full((10,), torch.nan)}, "fc.bias holds NaN"),
    ],
)
def test_another_architecture_is_refused_by_name(baseline, tmp_path, change, cause):
    torch.save(baseline[0].state_dict() | change, tmp_path / "x.pth")
    with pytest.raises(FoilError, match=cause):
        read_checkpoint(tmp_path / "x.pth", None)


def test_what_is_no_checkpoint_is_refused(sound, tmp_path):
    assert (
        "not a PyTorch checkpoint"
        in here("import", sound, "--run", tmp_path / "run", ok=False).stderr
    )


def test_a_decision_level_network_is_not_taken_for_cnn14(tmp_path):
    path = write_checkpoint(tmp_path / "Cnn14_DecisionLevelMax_mAP=0.385.pth", panns=True)
    assert (
        "DecisionLevel networks" in here("import", path, "--run", tmp_path / "r", ok=False).stderr
    )


def test_a_domain_whose_batch_norms_were_never_trained_is_refused(tmp_path):
    network = dcase_baseline()
    network.bn0[2].reset_parameters()
    torch.save(network.state_dict(), tmp_path / "x.pth")
    assert read_checkpoint(tmp_path / "x.pth", "D2").dimensions.outputs == 10
    with pytest.raises(FoilError, match="for D3 were never trained"):
        read_checkpoint(tmp_path / "x.pth", "D3")
