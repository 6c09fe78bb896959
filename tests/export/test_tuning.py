"""The tuned quantization: its ranges, its rounding, and what a run stores of it."""

from dataclasses import replace
from importlib.util import find_spec

import numpy as np
import pytest
import torch
from support import need

from foil_edge.audio.frontend import EFFICIENTAT
from foil_edge.runtime.backends import SESSION_OF_FORMAT, LiteRtSession, run_whole
from foil_edge.training.data.mel_cache import MelCache
from foil_edge.training.models.backbone import Dimensions
from foil_edge.training.models.mobilenet import ConvNorm
from foil_edge.training.models.registry import build
from foil_edge_calibration.sensitivity import Sensitivity
from foil_edge_calibration.tuning_windows import tuning_windows
from foil_edge_export.exporter import WRITERS
from foil_edge_export.graph import Kernel, Padding
from foil_edge_export.lowering import Lowering
from foil_edge_export.quantization import Quantization, calibrate
from foil_edge_export.random_weights import settled
from foil_edge_export.rounding import InputMoments, stretched
from foil_edge_export.tflite_writer import write_tflite
from foil_edge_export.tuning import tune
from foil_edge_export.widening import widened

FRAMES = 64


@pytest.fixture(scope="module")
def windows():
    rng, replay = np.random.default_rng(0), MelCache(EFFICIENTAT)
    for label in range(8):
        replay.add([rng.normal(-15, 8, (FRAMES, 128)).astype(np.float32)], label, loops=True)
    return tuning_windows([replay], FRAMES, rng)[::6]


@pytest.fixture(scope="module")
def network(windows):
    torch.manual_seed(0)
    network = build(Dimensions("mobilenet", 0.2, 3, front_end="efficientat"))
    for layer in network.requires_grad_(False).modules():
        if isinstance(layer, ConvNorm):  # as uneven as trained channels, and as seldom cut off
            layer.norm.weight.copy_(2 ** (3 * torch.rand(len(layer.norm.weight)) - 2.5))
            layer.norm.bias.copy_(1.5 * layer.norm.weight)
    return settled(network, torch.from_numpy(np.stack(windows[::4])))


@pytest.fixture(scope="module")
def tuned(network, windows):
    return tune(Lowering(network).whole(FRAMES), windows[:-16], "")


def written(path, graph, quantization):
    path.write_bytes(write_tflite(graph, quantization))
    return path


def test_the_windows_reach_from_digital_silence_to_full_scale(windows):
    assert {(each.shape, each.dtype.name) for each in windows} == {((FRAMES, 128), "float32")}
    peaks = [each.max() for each in windows]
    assert min(peaks) == pytest.approx(EFFICIENTAT.floor_db) and max(peaks) > 10


def test_tuning_beats_plain_calibration_on_other_windows(tmp_path, network, windows, tuned):
    graph, others = Lowering(network).whole(FRAMES), np.stack(windows[-16:])

    def error(quantization):
        session = LiteRtSession(written(tmp_path / "window", graph, quantization), 1)
        ours = torch.from_numpy(np.stack([run_whole(session, x) for x in others]))
        return 1 - torch.cosine_similarity(ours, network(torch.from_numpy(others))).mean()

    assert error(tuned) < 0.7 * error(calibrate(graph, windows[:-16], "")[0])


@pytest.mark.parametrize("write", WRITERS.values())
def test_a_stored_quantization_gives_the_same_files_at_any_window(tmp_path, network, tuned, write):
    np.savez(tmp_path / "stored.npz", **tuned.to_arrays())
    stored = Quantization.from_arrays(np.load(tmp_path / "stored.npz"))
    for graph in Lowering(network).whole(400), Lowering(network).step(64, 192):
        assert write(graph, stored) == write(graph, tuned)


@pytest.mark.parametrize("form", WRITERS)
def test_widening_narrow_convolutions_changes_no_bit(tmp_path, network, windows, tuned, form):
    graph, sessions = Lowering(network).whole(FRAMES), []
    assert (
        sum(op.kernel.weight.size for op in widened(graph, tuned)[0].ops if op.kernel)
        > graph.weight_bytes
    )
    for stock in False, True:
        path = tmp_path / f"{stock}.{form}"
        path.write_bytes(WRITERS[form](replace(graph, stock=stock), tuned))
        sessions.append(SESSION_OF_FORMAT[form](path, 1))
    for x in windows[-4:]:
        np.testing.assert_array_equal(*(run_whole(session, x) for session in sessions))


def test_tuning_is_repeatable(network, windows):
    graph = Lowering(network).whole(FRAMES)
    first, second = (tune(graph, windows[:4], "").to_arrays() for _ in range(2))
    np.testing.assert_equal(first, second)


def test_tflite_micro_runs_a_tuned_step(tmp_path, network, windows, tuned):
    need(find_spec("tflite_micro"), "the extra micro")
    from foil_edge_firmware_sim.micro import MicroSession

    path, embeddings = written(tmp_path / "step", Lowering(network).step(32, FRAMES), tuned), []
    for session in MicroSession(path), LiteRtSession(path, 1):
        state = session.blank_inputs()[1:]
        for hop in np.concatenate(windows[-2:]).reshape(-1, 1, 32, 128, 1):
            embedding, *state = session.run([hop, *state])
        embeddings.append(torch.from_numpy(embedding).flatten())
    assert torch.cosine_similarity(*embeddings, dim=0) > 0.99


@pytest.mark.parametrize(("gradient", "is_clipped"), [(0.0, True), (1.0, False)])
def test_an_outlier_is_clipped_only_if_the_output_ignores_it(gradient, is_clipped):
    torch.manual_seed(0)
    values, gradients = torch.rand(4, 8, 8, 2) * torch.tensor([1, 0.25]), torch.ones(4, 8, 8, 2)
    values[0, 0, 0, 0], gradients[0, 0, 0, 0] = 1.9, gradient
    sensitivity = Sensitivity(2)
    sensitivity.observe(values, gradients)
    _, highs = sensitivity.best_range(per_channel=True, low=0.0)
    assert highs == pytest.approx([1 if is_clipped else 1.9, 0.25], rel=0.13)


@pytest.mark.parametrize("depthwise", [False, True])
def test_rounding_by_the_inputs_beats_rounding_to_nearest(depthwise):
    torch.manual_seed(0)
    x = 3 + torch.randn(64, 1, 1, 1) + 0.2 * torch.randn(64, 6, 6, 8)
    weight = (20 * torch.randn(8, 3, 3, 1 if depthwise else 8)).numpy()
    moments = InputMoments(Kernel("k", weight, np.zeros(8, np.float32), depthwise), Padding())
    moments.observe(x, torch.Generator())
    ones = np.ones(8, np.float32)
    integers, scales, shift = moments.round(weight, stretched(ones, weight[0].size), ones)

    def errors(rounded, bias):
        change = torch.from_numpy(rounded - weight).permute(0, 3, 1, 2)
        return torch.conv2d(x.permute(0, 3, 1, 2), change, bias, groups=8 if depthwise else 1)

    ours = errors(integers * scales[:, None, None, None], torch.from_numpy(shift))
    assert (integers == integers.round()).all()
    assert ours.mean((0, 2, 3)).abs().max() < 1e-3
    assert ours.var((0, 2, 3)).mean() < errors(weight.round(), None).var((0, 2, 3)).mean() / 2
