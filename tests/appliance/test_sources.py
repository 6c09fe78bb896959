"""Several sources in one process."""

import numpy as np
import pytest
from rigs.microphone import VirtualMic
from rigs.process import Running, children
from support import foil_json

from foil_edge.appliance.sources import Source
from foil_edge.appliance.stations import stations
from foil_edge.data.saved_clips import read_note
from foil_edge.errors import FoilError


def of(source, lines):
    return [line | {"source": "", "clip": ""} for line in lines if line["source"] == source]


def test_each_source_is_heard_as_if_alone_under_its_own_rules_whatever_befalls_another(
    listen, scene, tmp_path
):
    (tmp_path / "broken.wav").write_text("not audio")
    (tmp_path / "home.toml").write_text(
        f'[sources.broken]\ninput = "broken.wav"\n[sources.hall]\ninput = "{scene.path}"\n'
        f'[sources.deaf]\ninput = "{scene.path}"\nignore = ["{scene.label}"]\n'
    )
    alone = foil_json(*listen, "--input", scene.path, "--scores")
    arguments = "--config", "home.toml", "--scores", "--save-clips", "clips"
    lines = foil_json(*listen, *arguments, cwd=tmp_path, ok=False)
    assert of("hall", lines) == of("default", alone)
    assert scene.label not in [line.get("label") for line in of("deaf", lines)]
    assert of("broken", lines)[-1]["state"] == "failed"
    (clip,) = (tmp_path / "clips" / scene.label).glob("*.wav")
    assert read_note(clip).source == "hall"


@pytest.mark.slow
def test_channels_of_one_device_share_it_and_outlive_an_unplugged_one(listen, scene, tmp_path):
    left_only = np.stack([scene.samples, np.zeros_like(scene.samples)], axis=1)
    mic, other = VirtualMic(tmp_path / "a", left_only), VirtualMic(tmp_path / "b", scene.samples)
    other.serve_as(mic, "other")
    sources = ["--device", mic.name] * 3 + ["--device", "other"]
    channels = [word for number in (1, 2, 3, 1) for word in ("--channel", number)]
    with Running(*listen, *sources, *channels, env=mic.env) as running:
        running.expect("status", source="other-1", state="listening")
        assert len(children(running.pid)) == 2
        other.unplug()
        running.expect("status", source="other-1", state="no_device")
        running.expect("event", source="usbmic-1", label=scene.label)
        running.stop()
    assert of("usbmic-1", running.seen)[-1]["type"] == "event_end"
    assert "gap" not in [line["type"] for line in of("usbmic-1", running.seen)]
    assert not [line for line in of("usbmic-2", running.seen) if line["type"] == "event"]
    assert of("usbmic-3", running.seen)[-1]["state"] == "failed"


def test_default_names_are_distinct_and_hold_no_secret():
    inputs = "rtsp://a:hunter2@door/key", "rtsp://door/other", "a:hunter2@door"
    found = stations([(None, Source(input=text)) for text in inputs], None, None)
    assert [station.name for station in found] == ["door", "door-2", "input"]


def test_a_sources_rules_go_on_top_of_the_common_ones(tmp_path):
    (path := tmp_path / "home.toml").write_text(
        "hold_s = 2\nloud_db = -9\nclasses.dog.threshold = 0.9\n"
        "[sources.a]\ndevice = 1\nhold_s = 3\nclasses.cat.threshold = 0.1\n[sources.b]\n"
    )
    a, b = stations([(None, Source())], path, None)
    assert (a.source.device, a.rules.hold_s, list(a.rules.classes)) == ("1", 3, ["dog", "cat"])
    assert (b.rules.hold_s, b.rules.loud_db, list(b.rules.classes)) == (2, -9, ["dog"])
    path.write_text("[sources.a]\nchanel = 1")
    with pytest.raises(FoilError, match=r"source 'a'.*chanel"):
        stations([], path, None)
