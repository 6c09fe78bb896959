"""Format 1 stored no origin and no kind of head, so they are worked out when it is read."""

import json

import numpy as np
import pytest
from storage.make_fixtures import signal
from storage.smallest import DOMAINS, command, stored, train, write_checkpoint, write_data

from foil_edge.training.run import FloatScorer
from foil_edge.training.run_io import load_run


def as_format_1(folder):
    content = json.loads((folder / "run.json").read_text())
    for field in "checksum", "origin", "fingerprints":
        del content[field]
    for domain in content["domains"]:
        del domain["imported"]
    for system in content["systems"].values():
        for stage in system["stages"]:
            del stage["head"]
    (folder / "run.json").write_text(json.dumps(content | {"version": 1}))


def described(folder):
    run = load_run(folder)
    heads = [stage.head for stage in run.system.stages]
    return (run.origin, heads, run.domains), FloatScorer(run).score(signal()).probabilities


@pytest.mark.parametrize("origin", ["checkpoint", "student", "scratch"])
def test_they_are_those_that_the_run_had(origin, tmp_path):
    run, data = tmp_path / "first", write_data(tmp_path / "data", DOMAINS[2:])
    if origin == "checkpoint":
        command("import", write_checkpoint(tmp_path / "d.pth"), "--run", run)
    elif origin == "student":
        command("distill", "--run", stored("run", tmp_path), "--out", run)
    else:
        train(data / DOMAINS[2], run, "--domain", "student")
    for _ in range(2):
        wanted, scores = described(run)
        as_format_1(run)
        assert wanted[0] == origin and described(run)[0] == wanted
        np.testing.assert_array_equal(described(run)[1], scores)
        train(data, run)
