import json
import math
import subprocess
import sys
from dataclasses import replace

import msgspec
import numpy as np
import pytest
from support import foil, foil_json

from foil_edge.appliance.backlog import CAPACITY_S
from foil_edge.audio.frontend import RATE
from foil_edge.audio.wav import write_wav
from foil_edge.demo import clip
from foil_edge.errors import FoilError
from foil_edge.runtime.latency import profile
from foil_edge.runtime.model import Model
from foil_edge.runtime.stream import Stream
from foil_edge_firmware_sim.board import BOARDS, read_board
from foil_edge_firmware_sim.costs import Part, estimate, measured
from foil_edge_firmware_sim.device import Conditions
from foil_edge_firmware_sim.plot import draw
from foil_edge_firmware_sim.simulation import simulate
from foil_edge_firmware_sim.sounds import BLOCK_SAMPLES, capture_blocks

STILL = msgspec.structs.replace(read_board("pi4"), jitter_ms=0)


@pytest.fixture(scope="module")
def model(tiny_model):
    return Model(tiny_model)


@pytest.fixture(scope="module")
def stream_wav(demo_data):
    return demo_data.parent / "stream.wav"


@pytest.fixture(scope="module")
def timings(model):
    return msgspec.to_builtins(profile(model, seconds=0.05))


def costing(model, step_s):
    """Costs in which the networks share `step_s`, and all else is free."""
    each_s = step_s / len(model.manifest.networks)
    return replace(
        estimate(model, STILL, 1),
        networks=[Part(n.name, each_s, each_s, 3 * each_s) for n in model.manifest.networks],
        classifier=Part("classifier", 0, 0, 0),
        front_end_s=0,
        capture_s=0,
        wake_s=0,
    )


def noise(folder, seconds):
    write_wav(folder / "room.wav", np.random.default_rng(0).normal(0, 1e-3, int(seconds * RATE)))
    return folder / "room.wav"


def write_board(folder, **changes):
    fields = msgspec.structs.asdict(read_board("zero2")) | changes
    (folder / "board.toml").write_text(
        "".join(f"{k} = {json.dumps(v)}\n" for k, v in fields.items())
    )
    return folder / "board.toml"


def test_blocks_hold_the_same_samples():
    samples = np.arange(3 * BLOCK_SAMPLES + 7, dtype=np.float32)
    blocks = list(capture_blocks(np.split(samples, [5, 2 * BLOCK_SAMPLES + 9])))
    assert [len(block) for block in blocks] == [BLOCK_SAMPLES] * 3 + [7]
    assert np.array_equal(np.concatenate(blocks), samples)


def test_every_step_is_charged(model):
    outcome, trace = simulate(model, costing(model, 0.1), Conditions(STILL))
    assert trace.work_s == pytest.approx(0.1 * int(outcome.audio_s / model.hop_s))
    assert outcome.load == pytest.approx(trace.work_s / outcome.audio_s, rel=0.01)
    assert outcome.start_up_s == pytest.approx(0.1 * Stream(model).memory_hops)
    assert outcome.buffer_peak_s <= 0.32
    assert trace.hops[-1].delay_s == pytest.approx(0.1)
    assert outcome.expert_shares == {"1-studio": 0.2, "2-kitchen": 0.4, "3-hall": 0.4}
    assert (outcome.fits, outcome.deadline_misses, outcome.lost_s) == (True, 0, 0)
    assert outcome.advice is None


def test_it_hears_what_listen_hears(model, stream_wav):
    lines = foil_json("listen", "--model", model.folder, "--input", stream_wav)
    heard = [(line["label"], line["start"]) for line in lines if line["type"] == "event"]
    quick, trace = simulate(model, costing(model, 0.01), Conditions(STILL), stream_wav)
    assert heard and [(event.label, event.start) for _, event in trace.events] == heard
    slow, _ = simulate(model, costing(model, 0.2), Conditions(STILL), stream_wav)
    assert 0.64 < quick.event_delay_s < slow.event_delay_s - 0.18


def test_a_lull_costs_nothing_but_hides_no_overload(model, tmp_path):
    room = noise(tmp_path, 30)
    quiet, _ = simulate(model, costing(model, 0.1), Conditions(STILL), room)
    busy, _ = simulate(model, costing(model, 0.1), Conditions(STILL))
    assert quiet.load < busy.load / 2
    brief, _ = simulate(model, costing(model, 0.4), Conditions(STILL), noise(tmp_path, 1))
    assert not brief.lost_s and not brief.fits


def test_a_model_that_only_just_keeps_up_fits_unless_it_must_wake(model, tmp_path):
    costs, path = costing(model, 0.3), tmp_path / "late.wav"
    assert simulate(model, costs, Conditions(STILL))[0].fits
    write_wav(path, np.roll(clip("bell", "2-kitchen", np.random.default_rng(0), 20), 15 * 32_000))
    assert simulate(model, costs, Conditions(STILL), path)[0].problems[0].startswith("Waking")


def test_a_slow_model_loses_audio(model):
    outcome, trace = simulate(model, costing(model, 1.0), Conditions(STILL))
    assert not outcome.fits and outcome.problems[0].startswith("A step takes")
    assert outcome.load == pytest.approx(1, abs=0.1)
    assert outcome.lost_s > 15 and outcome.deadline_misses > outcome.lost_s / model.hop_s
    assert CAPACITY_S - 0.16 < outcome.buffer_peak_s <= CAPACITY_S
    assert trace.hops[-1].captured_s == pytest.approx(outcome.audio_s, abs=0.5)


def test_throttling_can_tip_a_model_over(model):
    costs = costing(model, 0.2)
    assert simulate(model, costs, Conditions(STILL))[0].fits
    hot, trace = simulate(model, costs, Conditions(STILL, throttle_after_s=10))
    assert not hot.fits and hot.step_ms == pytest.approx(200 * 1500 / 600)
    assert trace.gaps[0].time > 10


def test_capture_delays_the_loop_only_without_a_core_of_its_own(model):
    costs = replace(costing(model, 0.2), capture_s=0.1)
    assert simulate(model, costs, Conditions(STILL))[0].fits
    assert simulate(model, replace(costs, threads=STILL.cores), Conditions(STILL))[0].lost_s


def test_a_seed_repeats(model):
    costs = estimate(model, STILL, 1)
    first, again, other = (
        simulate(model, costs, Conditions(read_board("pi4"), seed))[1] for seed in (1, 1, 2)
    )
    assert first == again and first.hops != other.hops


def test_an_estimate_counts_arithmetic_and_weights(model):
    def step_s(threads=1, **changes):
        board = msgspec.structs.replace(STILL, core_mips=1e9, **changes)
        return estimate(model, board, threads).networks[0].step_s

    graph = model.manifest.networks[0].step
    computing = {"core_gmac_per_s": 1, "memory_mb_per_s": 1e9}
    reading = {"core_gmac_per_s": 1e9, "memory_mb_per_s": 1}
    assert step_s(**computing) == pytest.approx(graph.macs / 1e9)
    assert step_s(4, **computing) == pytest.approx(graph.macs / 4e9)
    assert step_s(4, **reading) == pytest.approx(graph.weight_bytes / 1e6)


def test_the_advice_holds_for_the_real_thing(model, tiny_run, tmp_path):
    from foil_edge.training.settings import Choices
    from foil_edge_export.random_weights import export_random, random_run

    def on_slow_board(folder):
        return foil_json("simulate", "--model", folder, "--board", board)[0]

    board = write_board(tmp_path, core_gmac_per_s=0.07)
    outcome = on_slow_board(model.folder)
    assert not outcome["fits"]
    hop_s, width = outcome["advice"]["hop_s"], outcome["advice"]["student_width"]
    foil("export", "--int8", "--run", tiny_run, "--model", tmp_path / "hop", "--hop", hop_s)
    assert on_slow_board(tmp_path / "hop")["fits"]
    student = random_run(Choices(window=model.window_s, sizes={"width": width}), domains=1)
    export_random(student, tmp_path / "student", ["tflite"], model.hop_s)
    assert on_slow_board(tmp_path / "student")["fits"]


def test_too_little_memory(model, tmp_path):
    board = write_board(tmp_path, memory_mb=230)
    text = foil("simulate", "--model", model.folder, "--board", board).stdout
    assert "does not fit" in text and "30 MB are free" in text and "No hop and no student" in text


def test_the_boards_are_estimates_in_order_of_speed(model):
    results = {b: foil_json("simulate", "--model", model.folder, "--board", b)[0] for b in BOARDS}
    for result in results.values():
        assert (result["fits"], result["basis"], result["deadline_misses"]) == (
            True,
            "estimated",
            0,
        )
        assert 0 < result["memory_bytes"] < result["free_bytes"]
    assert results["zero2"]["load"] > results["pi4"]["load"] > results["pi5"]["load"]


def test_a_profile_replaces_the_estimate(model, timings, tmp_path):
    path = tmp_path / "profile.json"
    arguments = "simulate", "--model", model.folder, "--board", "pi4", "--profile", path
    path.write_text(json.dumps(timings | {"machine": "riscv64", "memory_bytes": 900_000_000}))
    (outcome,) = foil_json(*arguments)
    parts = [network for expert in timings["experts"] for network in expert["networks"]]
    step_ms = sum(part["p50_ms"] for part in (*parts, timings["frontend"], timings["classifier"]))
    assert outcome["basis"] == "measured" and outcome["memory_bytes"] > 900_000_000
    assert outcome["step_ms"] == pytest.approx(step_ms, abs=1e-3)
    assert "measured on riscv64, which is not this board" in foil(*arguments).stdout


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda p: p | {"experts": p["experts"][1:]}, "other networks"),
        (lambda p: p | {"hop_s": 0.64}, "another hop"),
        (lambda p: p | {"threads": 0}, "out of range"),
        (lambda p: p | {"threads": 5}, "4 cores"),
        (lambda p: p | {"frontend": p["frontend"] | {"p50_ms": -1}}, "out of range"),
        (lambda p: p | {"classifier": math.nan}, "bench --json"),
        (lambda p: [], "bench --json"),
    ],
)
def test_a_wrong_profile_is_refused(model, timings, tmp_path, change, cause):
    (tmp_path / "profile.json").write_text(json.dumps(change(timings)))
    with pytest.raises(FoilError, match=cause):
        measured(model, STILL, tmp_path / "profile.json")


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("--board pi6", "pi4, pi5, zero2"),
        ("--board board.toml", "core_gmac_per_s"),
        ("--board pi4 --threads 5", "4 cores"),
        ("--board pi4 --input room.wav", "too short"),
        ("--board pi4 --input board.toml", "board.toml"),
        ("--board pi4 --throttle-after 31", "before the board would throttle"),
        ("--board pi4 --throttle-after nan", "must be a number"),
        ("--board pi4 --plot timeline.txt", ".png"),
        ("--board pi4 --profile board.toml --threads 2", "--threads does not go"),
        ("--board micro --plot timeline.png", "--plot does not go"),
    ],
)
def test_bad_input_is_named(model, tmp_path, arguments, cause):
    write_board(tmp_path, core_gmac_per_s=0)
    noise(tmp_path, 0.1)
    done = foil("simulate", "--model", model.folder, *arguments.split(), ok=False, cwd=tmp_path)
    assert cause in done.stderr


def test_the_plot_keeps_names_as_text(model, stream_wav, tmp_path):
    outcome, trace = simulate(model, costing(model, 0.1), Conditions(STILL), stream_wav)
    trace.events = [(s, msgspec.structs.replace(e, label=r"$\oops$")) for s, e in trace.events]
    draw(outcome, trace, r"$\oops^$", tmp_path / "timeline.svg")
    assert (tmp_path / "timeline.svg").read_text().count(r"$\oops$") == len(trace.events) > 0


def test_only_the_plot_needs_the_training_install(model, tmp_path):
    def without(modules, *arguments):
        script = (
            f"import sys; sys.modules.update(dict.fromkeys({modules}));"
            "from foil_edge.cli.main import main; main()"
        )
        slow = write_board(tmp_path, core_gmac_per_s=0.07)
        options = "simulate", "--model", model.folder, "--board", slow, *arguments
        return subprocess.run([sys.executable, "-c", script, *options], capture_output=True)

    assert b"--hop" in without(["torch", "matplotlib", "onnx", "onnxruntime"]).stdout
    plot = tmp_path / "timeline.png"
    assert b"[train]" in without(["matplotlib"], "--plot", plot).stderr
    assert without(["torch"], "--plot", plot).returncode == 0
    assert plot.read_bytes().startswith(b"\x89PNG")
