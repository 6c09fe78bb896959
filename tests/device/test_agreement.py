"""Every processor and runtime gives this machine's probabilities. `-s` prints the differences."""

import json
import subprocess
import sys
from importlib.util import find_spec

import numpy as np
import pytest
import soundfile
import soxr
from support import here_json, need

from foil_edge.audio.frontend import RATE
from foil_edge.demo import SOUNDS, clip
from foil_edge.starter import STARTER_MODEL
from foil_edge_export.verification import CLEAR_MARGIN

pytestmark = pytest.mark.slow

TOLERANCE = 0.02
# TFLite Micro rounds a rare value the other way, and each layer amplifies that. So the worst hop
# grows with the length of the audio, while the worst hop of a usual 8 s does not.
MICRO_WORST_TOLERANCE = 0.15
MICRO_USUAL_TOLERANCE = 0.06
# The base rounds 105 tensors, and a change in the last bit of one rounds all later ones anew.
BASE_MISSES = "The base's scores do not agree this closely: see docs/pi.md"


def write_sounds(folder, gain=1.0):
    """Mixtures, of which no model is sure, in a format that needs decoding and resampling."""
    rng = np.random.default_rng(0)
    for pair in (("beep", "bell"), ("knock", "siren")):
        mixture = gain * sum(clip(label, "3-hall", rng, 1.9) for label in pair)
        soundfile.write(folder / f"{pair[0]}.flac", soxr.resample(mixture, RATE, 44_100), 44_100)
    return folder


@pytest.fixture(scope="module")
def sounds(tmp_path_factory):
    return write_sounds(tmp_path_factory.mktemp("sounds"))


@pytest.fixture(scope="module")
def rare_ops_model(built):
    """What the other two lack: dynamic, two-band and dense layers, and a sixth pooling."""
    import torch

    from foil_edge.audio.frontend import PANNS
    from foil_edge.training.device import seeded
    from foil_edge.training.models.backbone import Dimensions, frozen
    from foil_edge.training.models.registry import build
    from foil_edge.training.run import ExpertNetwork
    from foil_edge.training.settings import Choices
    from foil_edge_calibration.inputs import Inputs
    from foil_edge_export.exporter import export
    from foil_edge_export.random_weights import random_run, settled

    if not (built / "rare-ops" / "model.json").exists():
        run = random_run(Choices(window=1.28, sizes={"width": 16}), domains=2)
        # Random weights, unlike trained ones, blow up on other sounds than they were settled on.
        rng, frames = seeded(0, "rare ops"), run.window_frames
        mixtures = [clip(a, "3-hall", rng) + clip(b, "3-hall", rng) for a in SOUNDS for b in SOUNDS]
        log_mels = [PANNS.log_mel(samples)[30 : 30 + frames] for samples in mixtures]
        shapes = (
            Dimensions("cnn14", 16, 10, last_pool=True, dense=True),
            Dimensions("crnn", 16, 10),
            Dimensions("fdy", 16, 10),
        )
        for (name, member), shape in zip(list(run.networks.items()), shapes, strict=True):
            network = settled(build(shape), torch.from_numpy(np.stack(log_mels)))
            run.networks[name] = ExpertNetwork(member.expert, frozen(network))
        inputs = Inputs("mixtures", log_mels, log_mels[:2])
        export(run, built / "rare-ops", lambda run: inputs, ["tflite", "onnx"], 0.64)
    return built / "rare-ops"


@pytest.fixture(scope="module")
def starter_model():
    return STARTER_MODEL


@pytest.fixture(scope="module")
def base_model(base_home):
    (model,) = base_home.glob("base-*/model")
    return model


@pytest.fixture(
    scope="module", params=["tiny_model", "rare_ops_model", "starter_model", "base_model"]
)
def model(request):
    return request.getfixturevalue(request.param)


def probabilities(python, backend, model, sounds):
    """Of `classify` and then of `listen`: (files and hops, classes)."""
    # Unnamed, the starter is the one in that Python's own install.
    options = ["--backend", backend, "--json", *["--model", model] * (model != STARTER_MODEL)]
    lines = []
    for command in (["classify", "."], ["listen", "--input", "beep.flac", "--scores"]):
        done = subprocess.run(
            [*python, "-m", "foil_edge", *command, *options], capture_output=True, cwd=sounds
        )
        assert done.returncode == 0, done.stderr.decode()
        lines += map(json.loads, done.stdout.splitlines())
    return np.array([list(line["scores"].values()) for line in lines if "scores" in line])


def is_base(model):
    return model.parent.name.startswith("base-")


def logit_distance(a, b):
    a, b = (np.log(each) - np.log1p(-each) for each in np.clip([a, b], 1e-4, 1 - 1e-4))
    return np.sqrt(np.mean(np.square(a - b)))


@pytest.fixture(scope="module")
def check(model, sounds, tmp_path_factory):
    expected = probabilities([sys.executable], "litert", model, sounds)
    assert len(expected) > 2 and ((expected > 0.15) & (expected < 0.85)).any(), "all are saturated"
    if is_base(model):
        clear = np.diff(np.sort(expected))[:, -1] >= CLEAR_MARGIN  # as export judges answers
        assert clear.sum() >= 2
        quieter = write_sounds(tmp_path_factory.mktemp("quieter"), gain=0.999)
        rounding = logit_distance(
            probabilities([sys.executable], "litert", model, quieter), expected
        )

    def check(python, backend):
        found = probabilities(python, backend, model, sounds)
        assert found.shape == expected.shape
        print(f"largest difference {(largest := np.abs(found - expected).max()):.5f}")
        if is_base(model):
            # The same answers, and no further off than this machine is on audio 0.01 dB quieter.
            assert found[clear].argmax(1).tolist() == expected[clear].argmax(1).tolist()
            print(f"in logits {logit_distance(found, expected):.3f}, quieter {rounding:.3f}")
            assert logit_distance(found, expected) < 1.5 * rounding
            if largest > TOLERANCE:
                pytest.xfail(BASE_MISSES)
        np.testing.assert_allclose(found, expected, rtol=0, atol=TOLERANCE)

    return check


@pytest.mark.parametrize("backend", ["litert", "onnx"])
@pytest.mark.parametrize("board", ["zero2", "pi4", "pi5"])
def test_on_a_pi_s_processor(check, pis, board, backend):
    check([pis / board], backend)


def test_under_tflite_runtime(check, old_python):
    script = (
        "import importlib.util, numpy, tflite_runtime;"
        "print(numpy.__version__[0], tflite_runtime.__version__[:4],"
        " importlib.util.find_spec('ai_edge_litert'))"
    )
    assert subprocess.check_output([old_python, "-c", script]).split() == [b"1", b"2.14", b"None"]
    check([old_python], "litert")


@pytest.mark.parametrize("backend", ["litert", "onnx"])
def test_under_a_newer_python(check, new_python, backend):
    check([new_python], backend)


@pytest.mark.parametrize("backend", ["litert", "onnx"])
def test_under_the_lowest_versions(check, lowest_python, backend):
    check([lowest_python], backend)


def test_onnx_without_vnni(check, haswell):
    check(haswell, "onnx")


@pytest.fixture(scope="module")
def long_audio(tmp_path_factory):
    """64 s of mixtures at many levels, in the 8 s pieces that `simulate` compares."""
    folder, rng = tmp_path_factory.mktemp("long"), np.random.default_rng(0)
    for piece in range(8):
        pairs = rng.choice(list(SOUNDS), (4, 2))
        mixtures = [sum(clip(label, "3-hall", rng, 2) for label in pair) for pair in pairs]
        samples = np.concatenate([each * 10 ** rng.uniform(-1.5, -0.3) for each in mixtures])
        soundfile.write(folder / f"{piece}.wav", samples, RATE)
    return sorted(folder.iterdir())


def test_under_tflite_micro(model, long_audio):
    need(find_spec("tflite_micro"), "the extra micro")
    differences = []
    # The other two models take longer, with several networks each.
    count = 8 if model == STARTER_MODEL else 1 if model.name == "rare-ops" else 4
    for piece in long_audio[:count]:
        (outcome,) = here_json("simulate", "--model", model, "--board", "micro", "--input", piece)
        differences.append(max(outcome["stream_difference"], outcome["window_difference"]))
    print(f"largest difference {max(differences):.5f}, median piece {np.median(differences):.5f}")
    assert max(differences) < MICRO_WORST_TOLERANCE
    assert np.median(differences) < MICRO_USUAL_TOLERANCE
