"""`teach`, `undo` and `classes`, on a model."""

import json
import os
import resource
import shutil
import stat
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
from storage.smallest import contents, stored
from support import foil, foil_json, here, here_json
from teaching.clips import heard, scores, size_bytes, write_clips

from foil_edge import FoilError, Model
from foil_edge.data.saved_clips import Note, is_kept, with_note
from foil_edge.runtime.manifest import MODEL_FORMAT
from foil_edge.teaching import learning, teach
from foil_edge.teaching.kit import Summaries
from foil_edge.training.head.windows import unmixed


def test_a_new_class_is_heard_and_the_others_keep_their_scores(model, data):
    here("classes", "remove", "siren", "--model", model)
    before = scores(model)
    (outcome,) = here_json("teach", write_clips(data / "wail", "siren"), "--model", model)
    assert (outcome["new_clips"], outcome["effects"][-1]["before"]) == (5, None)
    after = scores(model)
    assert list(after) == [*before, "wail"]
    assert before.items() <= after.items()
    assert "wail" in heard(model, "siren") - heard(model, "knock")
    assert here_json("classify", next(data.glob("*/*")), "--model", model)[0]["label"] == "wail"
    assert not teach(data, model).saved


def test_clips_of_a_class_never_lower_its_scores(model, data):
    here("classes", "remove", "siren", "--model", model)
    before = scores(model)
    teach(write_clips(data / "Bell", "siren", room="3-hall"), model)
    after = scores(model)
    assert list(after) == list(before)
    assert np.all(np.array(after["bell"]) >= before["bell"]) and after["bell"] != before["bell"]


def test_conflicts_stop_it_and_force_then_raises_no_score(model, data):
    write_clips(data / "background", "bell")
    files, before = contents(model), scores(model)
    result = here("teach", data, "--model", model, "--json", ok=False)
    conflicts = {each["label"]: each["clips"] for each in json.loads(result.stdout)["conflicts"]}
    assert result.exit_code == 3 and contents(model) == files
    assert sorted(conflicts["bell"]) == sorted(map(str, data.glob("*/*")))
    assert conflicts["bell"][0] in result.stderr

    assert "->" in here("teach", data, "--model", model, "--force").stdout
    assert "bell" not in heard(model, "bell")
    assert all(np.all(np.array(now) <= before[name]) for name, now in scores(model).items())

    (data / "background").rename(data / "bell")
    assert teach(data, model).moved_clips == 5
    assert "bell" in heard(model, "bell")


@pytest.mark.parametrize("sound", ["beep", "knock", "siren"])
def test_no_class_is_silenced_without_a_word(model, data, sound):
    outcome = teach(write_clips(data / "background", sound), model)
    assert [each.label for each in outcome.conflicts] == [sound] and not outcome.saved
    assert sound in heard(model, sound)


def test_a_saved_clip_that_was_moved_corrects_the_class_that_it_was_heard_as(model, data):
    write_clips(data / "wail", "siren")
    for path in list(data.glob("*/*")):
        content = with_note(path.read_bytes(), Note("siren", 0.9, "", ""))
        path.rename(path.with_name(f"heard-{path.name}")).write_bytes(content)
    teach(data, model, force=True)
    assert {"siren", "wail"} & heard(model, "siren") == {"wail"}
    assert all(map(is_kept, data.glob("*/heard-*")))


def test_ten_steps_are_undone_exactly_and_share_their_files(model, data):
    states, size = [contents(model)], size_bytes(model)
    for step in range(10):
        if step % 5:
            here("classes", "rename", Model(model).classes[0], f"name {step}", "--model", model)
        else:
            teach(write_clips(data / "ding", "bell", 1, step), model, force=True)
        states.append(contents(model))
    assert size_bytes(model) < 1.5 * size
    steps = here_json("info", model)[0]["history"]
    assert [each["action"] for each in steps[:1]] == ["teach: 1 clips of ding"] and len(steps) == 10
    for state in reversed(states[:-1]):
        here("undo", "--model", model)
        assert contents(model) == state
    assert "nothing to undo" in here("undo", "--model", model, ok=False).stderr


def test_a_misspelt_class_is_merged_and_its_folder_does_not_bring_it_back(model, data):
    before = scores(model)
    assert "also raise siren" in teach(write_clips(data / "sirne", "siren"), model).remarks[0]
    (listed,) = here_json("classes", "rename", "sirne", "SIREN", "--model", model)
    assert listed["classes"] == list(before)
    assert not teach(data, model).saved

    here("classes", "rename", "beep", "bell", "--model", model)
    assert scores(model)["bell"] == np.maximum(before["beep"], before["bell"]).tolist()


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        (["remove", "owl"], "no class 'owl'"),
        (["rename", "bell", "Background"], "No class can be named"),
        (["rename", "bell", " "], "1 to 200 characters"),
        (["rename", "bell"], "rename OLD NEW"),
    ],
)
def test_a_bad_edit_changes_nothing(model, words, cause):
    files = contents(model)
    assert cause in here("classes", *words, "--model", model, ok=False).stderr
    assert contents(model) == files


def test_the_starter_is_taught_as_a_copy(model, data, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(learning, "STARTER_MODEL", model)
    files = contents(model)
    assert teach(write_clips(data / "ding", "bell", 1), model).model == "foil-model"
    assert contents(model) == files and "ding" in Model("foil-model").classes
    here("undo")
    assert contents(tmp_path / "foil-model") == files


def test_it_needs_no_torch_and_only_its_owner_can_read_the_examples(model, data):
    code = (
        "import sys; sys.modules.update(torch=None, safetensors=None, onnx=None);"
        "from foil_edge.cli.main import main; main()"
    )
    write_clips(data / "ding", "bell", 1)
    subprocess.run([sys.executable, "-c", code, "teach", data, "--model", model], check=True)
    taught = MODEL_FORMAT.read(model).taught
    for file in taught.clips, *taught.examples:
        assert stat.S_IMODE((model / file.name).stat().st_mode) == 0o600


def test_a_full_disk_or_a_bad_clip_leaves_the_model_whole(model, data):
    files = contents(model)
    write_clips(data / "ding", "bell", 1)
    done = foil(
        *("teach", data, "--model", model),
        ok=False,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (90_000, 90_000)),
    )
    assert "no room" in done.stderr
    (data / "ding" / "bad.wav").write_bytes(b"not audio")
    with pytest.raises(FoilError, match=r"bad\.wav"):
        teach(data, model)
    assert contents(model) == files


def test_a_model_of_format_1_is_refused_with_the_way_forward(data, tmp_path):
    with pytest.raises(FoilError, match="Export its run again"):
        teach(write_clips(data / "ding", "bell", 1), stored("model", tmp_path))


def test_a_summary_is_of_several_clips_and_has_their_spread():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(480, 16)) * np.geomspace(3, 0.1, 16)
    examples = unmixed(x, np.repeat([0, 1], [400, 80]))
    clips = np.append(np.arange(400) % 9, 9 + np.arange(80) % 2)
    examples = replace(examples, clips=np.stack([clips, np.full(480, -1)], 1))
    summaries = Summaries.of(examples, 2)
    assert summaries.labels.tolist() == [0]  # the other class has two clips
    assert summaries.directions[0].any(axis=1).sum() == 3
    drawn = summaries.draw(0, 4000, rng.normal(size=(999, 16)) / 4, rng)
    assert drawn.var(axis=0).sum() == pytest.approx(x[:400].var(axis=0).sum(), rel=0.1)


@pytest.mark.slow
def test_the_base_alone_learns_a_class_and_is_quieted(base_home, data, tmp_path):
    home = shutil.copytree(base_home, tmp_path / "home")
    options = {"env": os.environ | {"FOIL_HOME": str(home)}, "cwd": tmp_path}
    foil("teach", write_clips(data / "service_bell", "bell"), **options)
    model = tmp_path / "foil-model"
    assert len(Model(model).classes) == 528 and "service_bell" in heard(model, "bell")

    write_clips(data / "background", "siren", 2)
    (outcome,) = foil_json("teach", data, "--model", "base", **options)
    raised = [
        sum(each[when]["false_clips"] for each in outcome["effects"])
        for when in ("before", "after")
    ]
    assert raised[0] and not raised[1]
    assert foil_json("train", model, **options)[0]["classes"] == ["service_bell"]
