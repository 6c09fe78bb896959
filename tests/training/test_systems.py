"""The paper's systems, the study of them, and training in several processes."""

import json
import os
import socket
import subprocess
import sys

import numpy as np
import pytest
import torch
from support import foil, foil_json, here, here_json

from foil_edge.study.tables import forgetting
from foil_edge.study.trial import FROM_SCRATCH
from foil_edge.training.device import device
from foil_edge.training.head.feature_generation import by_class_mean, by_mlp
from foil_edge.training.replay.inversion import invert_classes
from foil_edge.training.replay.schedule import replay_domain
from foil_edge.training.run import FloatScorer
from foil_edge.training.run_io import load_run
from foil_edge.training.settings import PRESETS


@pytest.fixture(scope="module")
def table(demo_data, tmp_path_factory):
    """Four clips a class and domain, one of them for testing. The last domain lacks a class."""
    path = tmp_path_factory.mktemp("table") / "clips.csv"
    files = [
        f for f in sorted(demo_data.glob("*/*/[0-3].wav")) if f.parts[-3:-1] != ("3-hall", "bell")
    ]
    rows = (
        f"{f},{f.parts[-2]},{f.parts[-3]},{'test' if f.stem == '0' else 'train'}\n" for f in files
    )
    path.write_text("filename,class,domain,split\n" + "".join(rows))
    return path


def test_the_ensemble_shares_networks_exports_and_listens(table, demo_data, tmp_path, hasty):
    here(
        "train", table, "--run", tmp_path / "run", "--recipe", "ensemble", "--window", 0.64, *hasty
    )
    run = load_run(tmp_path / "run")
    assert {system.name: len(system.networks) for system in run.systems} == {
        "foil": 5,
        "foil-fdy": 5,
        "foil-finetune": 3,
        "foil-noreplay": 5,
    }
    assert len(run.networks) == 8

    scorer, window = (
        FloatScorer(run),
        np.random.default_rng(0).normal(-30, 10, (65, 64)).astype(np.float32),
    )
    parts = dict(zip(run.networks, map(torch.from_numpy, scorer.embed(window)), strict=True))
    each = [
        (
            system.stages[-1].weights
            @ torch.cat([parts[n] / parts[n].norm() for n in system.networks])
        ).softmax(0)
        for system in run.systems
    ]
    np.testing.assert_allclose(
        scorer.score(window).probabilities, torch.stack(each).mean(0), atol=1e-5
    )

    here("export", "--int8", "--run", tmp_path / "run", "--model", tmp_path / "model")
    for backend in "litert", "onnx":
        lines = foil_json(
            "listen",
            "--model",
            tmp_path / "model",
            "--backend",
            backend,
            "--scores",
            "--input",
            demo_data / "3-hall/bell/0.wav",
        )
        assert [len(line["scores"]) for line in lines if line["type"] == "scores"] == [4] * 6


@pytest.mark.parametrize("recipe", ["none", "r", "rf"])
def test_each_ablation_exports(table, tmp_path, hasty, recipe):
    here("train", table, "--run", tmp_path / "run", "--recipe", recipe, "--window", 0.64, *hasty)
    (manifest,) = here_json(
        "export", "--int8", "--run", tmp_path / "run", "--model", tmp_path / "model"
    )
    assert len(manifest["networks"]) == 5
    *_, before, after = load_run(tmp_path / "run").system.stages
    old, new = after.weights[1].split([before.weights.shape[1], 128])
    kept = not new.any() and torch.cosine_similarity(old, before.weights[1], 0) > 0.9999
    assert kept == (recipe != "rf")


def test_the_study_writes_its_tables_and_plot(table, tmp_path, hasty):
    flags = table, "--out", tmp_path, "--window", 0.64, "--seeds", 1, *hasty
    text = foil("study", *flags).stdout
    (trial,) = json.loads((tmp_path / "study.json").read_text())
    assert set(trial["accuracy"]) == set(FROM_SCRATCH)
    assert [len(trial["accuracy"][name]) for name in ("foil", "baseline", "joint")] == [3, 3, 1]
    assert all(
        f"| {name} |" in text
        for name in ("FoIL-FDY", "Ensemble", "RF", "Feat-Mean", "Fine-tuning in sequence")
    )
    assert (tmp_path / "similarity.png").read_bytes().startswith(b"\x89PNG")
    assert "other files" in here("study", table, "--out", table.parent, ok=False).stderr


def test_forgetting_is_the_fall_from_each_domains_best():
    stages = [{"a": 90, "b": 99, "c": 0}, {"a": 94, "b": 80, "c": 0}, {"a": 84, "b": 78, "c": 50}]
    assert forgetting([{k: {"macro": v} for k, v in stage.items()} for stage in stages], "abc") == 6


def test_replay_is_recognised_by_a_network_that_did_not_make_it(tiny_run):
    run = load_run(tiny_run)
    maker, judge = run.networks["E1-cnn14"].network, run.networks["E3-cnn14"].network
    replay, rng = replay_domain(run, run.domains[0], 24, 64), np.random.default_rng(0)
    crops = torch.from_numpy(
        np.stack([replay.window(index, 64, rng) for index in range(len(replay))])
    )
    crops = crops.to(device())
    assert (judge.output(judge(crops))[:, :4].argmax(1).cpu().numpy() == replay.labels).mean() > 0.6

    crops = torch.from_numpy(np.stack(invert_classes(maker, torch.arange(8) % 4, 64, 40, rng)))
    crops = crops.to(device())
    assert maker.output(maker(crops)).argmax(1).tolist() == [0, 1, 2, 3] * 2


def test_the_mlp_generates_what_class_means_cannot():
    torch.manual_seed(0)
    known, labels = torch.rand(2200, 8), torch.arange(2200) % 3
    added = (known @ torch.randn(8, 6)).relu()
    by_network = by_mlp(known[200:], added[200:], known[:200], PRESETS["tiny"])
    by_mean = by_class_mean(added[200:], labels[200:], labels[:200])
    assert (by_network - added[:200]).norm() < 0.3 * (by_mean - added[:200]).norm()


@pytest.mark.slow
def test_two_processes_train_one_run(demo_data, tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    launch = [
        sys.executable,
        "-m",
        "torch.distributed.run",
        "--nproc-per-node=2",
        "--master-addr=127.0.0.1",
        f"--master-port={port}",
    ]
    flags = "train", demo_data, "--run", tmp_path, "--preset", "tiny", "--window", "1.28", "--json"
    environment = os.environ | {"GLOO_SOCKET_IFNAME": "lo"}
    done = subprocess.run(
        [*launch, "-m", "--", "foil_edge", *flags],
        capture_output=True,
        text=True,
        env=environment,
        timeout=600,
    )
    assert done.returncode == 0, done.stderr
    assert len(json.loads(done.stdout)["networks"]) == 5
    assert here_json("evaluate", demo_data, "--run", tmp_path)[0]["mean"]["macro"] > 90
