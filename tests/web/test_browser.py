"""The page in Chromium, on the virtual microphone."""

import os
import shutil
from contextlib import contextmanager

import numpy as np
import pytest
from rigs.microphone import VirtualMic
from rigs.page import Served, chromium
from rigs.process import PATIENCE_S

from foil_edge import demo
from foil_edge.audio.frontend import RATE

pytestmark = pytest.mark.slow

PERIOD_S, ONSET_S, SOUND_S = 3.84, 1.0, 1.2  # whole hops, so that each repeat is heard alike
TIME_S = np.arange(round(SOUND_S * RATE)) / RATE
WHISTLE = np.sin(2 * np.pi * 2300 * TIME_S)  # at a beep's pitch, but steady
HISS = np.diff(np.random.default_rng(0).normal(size=len(TIME_S) + 2), 2) * np.hanning(len(TIME_S))
MARKUP = '<img src=x onerror="alert(1)"> & /kettle'


@pytest.fixture(scope="module")
def browser():
    with chromium() as browser:
        yield browser


@pytest.fixture
def hearing(browser, tmp_path):
    """Opens the page of a listener that hears one sound again and again."""

    @contextmanager
    def start(sound, *more, home=os.devnull):
        dry = np.zeros(round(PERIOD_S * RATE))
        dry[round(ONSET_S * RATE) :][: len(sound)] = sound
        mic = VirtualMic(tmp_path / "mic", demo.recorded(dry, "1-studio", np.random.default_rng(0)))
        mic.env["FOIL_HOME"] = str(home)
        arguments = "listen", "--device", mic.name, "--scores", *more
        with Served(*arguments, cwd=tmp_path, env=mic.env) as served, browser.new_page() as page:
            errors, urls = [], []
            page.on("pageerror", lambda error: errors.append(error))
            page.on("request", lambda request: urls.append(request.url.removeprefix("blob:")))
            page.set_default_timeout(1000 * PATIENCE_S)
            page.goto(served.url)
            yield served, page
            assert not errors
            assert all(url.startswith(served.url) for url in urls)

    return start


def labels_of_next_repeat(served):
    """The classes of the events of the next sound that is heard whole."""
    now_s = served.expect("scores")["time"]
    begin_s = np.ceil((now_s - ONSET_S) / PERIOD_S) * PERIOD_S + ONSET_S
    while served.expect("scores")["time"] < begin_s + SOUND_S + 1.5:
        pass
    return {event["label"] for event in served.of_type("event") if event["start"] > begin_s - 0.5}


def wait_until_taught(served, page):
    """It insists, as a user who is sure would, if an old class stands to lose."""
    button = page.locator("#notice button").first
    if button.inner_text() == "Teach anyway":
        button.click()
    page.get_by_role("heading", name="Learned as").wait_for()
    served.expect("ready")


def undo(served, page):
    page.locator("#undo").click()
    page.get_by_role("heading", name="Undone").wait_for()
    return served.expect("ready")


def test_a_false_event_is_corrected_with_a_key_and_returns_only_when_that_is_undone(
    hearing, tiny_model, tmp_path
):
    shutil.copytree(tiny_model, tmp_path / "foil-model")
    with hearing(WHISTLE) as (served, page):
        label = served.expect("event_end")["label"]
        row = page.locator(".event", has_text=label).filter(has_not_text="going on").last
        with page.expect_response("**/api/audio?*") as audio:
            row.get_by_label("Play").click()
        assert audio.value.ok
        page.keyboard.press("b")
        wait_until_taught(served, page)
        page.get_by_text("Taught as background").wait_for()
        assert label not in labels_of_next_repeat(served)
        undo(served, page)
        page.get_by_text("Taught as background").wait_for(state="detached")
        assert label in labels_of_next_repeat(served)


def test_a_missed_sound_is_marked_and_then_found_until_that_is_undone(hearing, base_home):
    with hearing(HISS, home=base_home) as (served, page):
        assert "Doorbell" not in labels_of_next_repeat(served)
        page.get_by_text("It missed something").click()
        shown_s = float(page.locator("#axis span").last.inner_text().split()[0])
        box = page.locator("#timeline").bounding_box()
        for time_s, act in (0.5, page.mouse.down), (2.7, page.mouse.up):
            page.mouse.move(box["x"] + box["width"] * time_s / shown_s, box["y"] + 50)
            act()
        page.get_by_label("Name of the sound").fill("Doorbell")
        page.keyboard.press("Enter")
        wait_until_taught(served, page)
        assert "Doorbell" in labels_of_next_repeat(served)
        undo(served, page)
        assert "Doorbell" not in labels_of_next_repeat(served)


def test_a_new_class_is_recorded_and_its_name_stays_text_and_it_is_undone(hearing, base_home):
    with hearing(HISS, home=base_home) as (served, page):
        served.expect("scores")
        page.get_by_role("link", name="Teach", exact=True).click()
        for number in range(2):
            page.get_by_text("Record 3 s").click()
            page.locator("#examples li").nth(number).wait_for()
        page.get_by_label("Name of the sound").fill(MARKUP)
        page.keyboard.press("Enter")
        wait_until_taught(served, page)
        assert MARKUP in labels_of_next_repeat(served)
        page.get_by_role("link", name="Listen").click()
        page.locator(".event").get_by_text(MARKUP).first.wait_for()
        assert page.locator("main img, aside img").count() == 0
        assert MARKUP not in undo(served, page)["classes"]


def test_the_page_takes_the_token_sets_sensitivity_and_notices_the_end(
    hearing, tiny_model, tmp_path
):
    with hearing(HISS, "--model", tiny_model, "--web-host", "pi.example") as (served, page):
        page.get_by_label("Token").fill((tmp_path / "foil-web" / "token").read_text().strip())
        page.keyboard.press("Enter")
        page.get_by_role("link", name="Classes").click()
        page.get_by_label("Sensitivity of bell").fill("0")
        served.expect("ready")
        assert served.expect("scores")["decisions"]["bell"]["threshold"] > 0.9
        served.stop()
        page.get_by_text("No connection").wait_for()
