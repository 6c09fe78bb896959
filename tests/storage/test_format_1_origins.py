"""Format 1 stored no origin and no kind of head, so they are worked out when it is read."""

import json

import pytest
from storage.smallest import DOMAINS, command, stored, train, write_checkpoint, write_data

from foil_edge.training.run_io import _from_format_1


def migrated_from_format_1(folder):
    content = json.loads((folder / "run.json").read_text())
    for field in "checksum", "origin", "fingerprints", "started_from":
        del content[field]
    for domain in content["domains"]:
        del domain["imported"]
    for system in content["systems"].values():
        for stage in system["stages"]:
            del stage["head"]
    return _from_format_1(content)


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
        stored_now, migrated = (
            json.loads((run / "run.json").read_text()),
            migrated_from_format_1(run),
        )
        assert stored_now["origin"] == origin
        for field in "origin", "domains", "systems":
            assert migrated[field] == stored_now[field]
        command("train", data, "--run", run)
