"""What any earlier release stored still opens, and means the same."""

import json

import numpy as np
import onnx
import pytest
from safetensors import safe_open
from storage.make_fixtures import scores
from storage.smallest import DOMAINS, FIXTURES, command, contents, stored, train, write_data

from foil_edge.runtime.manifest import MODEL_FORMAT
from foil_edge.runtime.model import Model
from foil_edge.training.run_io import RUN_FORMAT

VERSIONS = [f"v{n + 1}" for n in range(max(RUN_FORMAT.version, MODEL_FORMAT.version))]

pytestmark = pytest.mark.parametrize("version", VERSIONS)


# Processors round a few 8-bit values differently.
@pytest.mark.parametrize(
    ("name", "tolerance"), [("run", 1e-3), ("model", 0.05), ("onnx-model", 0.05)]
)
def test_a_moved_copy_gives_the_stored_scores(version, name, tolerance, tmp_path):
    folder = stored(name, tmp_path / "somewhere élse", version)
    command("info", folder)
    expected = json.loads((FIXTURES / version / "scores.json").read_text())[name]
    for kind, values in scores(folder).items():
        np.testing.assert_allclose(values, expected[kind], tolerance, tolerance, err_msg=kind)


def test_a_stored_run_is_taught_further_and_exported_over_its_model(version, tmp_path):
    run, model = stored("run", tmp_path, version), stored("model", tmp_path, version)
    experts = {name: data for name, data in contents(run).items() if name.startswith("E")}
    train(write_data(tmp_path / "data", DOMAINS[2:]), run)
    command("export", "--run", run, "--model", model, "--format", "tflite")
    assert [domain.name for domain in RUN_FORMAT.read(run).domains] == DOMAINS
    assert experts and experts.items() <= contents(run).items()
    assert {network.expert for network in Model(model).manifest.networks} == set(DOMAINS)


def test_nothing_is_a_pickle(version):
    for path in (FIXTURES / version).glob("*/*"):
        if path.suffix == ".safetensors":
            assert safe_open(path, "np").keys()
        elif path.suffix == ".json":
            content = json.loads(path.read_text("utf-8"))
            assert path.stem not in ("run", "model") or "checksum" in content
        elif path.suffix == ".npz":
            assert dict(np.load(path, allow_pickle=False))
        elif path.suffix == ".tflite":
            assert path.read_bytes()[4:8] == b"TFL3"
        else:
            onnx.checker.check_model(path)
