"""Events from logits that are written out by hand, one for each hop."""

from collections.abc import Sequence

import numpy as np
import pytest

from foil_edge.audio.frontend import PANNS
from foil_edge.runtime.detection import EventTracker
from foil_edge.runtime.messages import Event, EventEnd
from foil_edge.runtime.pooling import clip_embedding, clip_windows
from foil_edge.runtime.rules import Limits

HOP_S = 0.32
LOGITS = {".": -6.0, "-": -1.0, "+": 0.3, "#": 3.0, "o": 3.0}  # "o" is in the window, but over


def tracker(
    threshold: Sequence[float] = (0.5, 0.5),
    confirm_s: float = 0.0,
    hold_s: float = 0.64,
    sensitivity: float = 0.5,
) -> EventTracker:
    others = (np.full(2, each) for each in (confirm_s, hold_s, sensitivity))
    return EventTracker(Limits(["dog", "water"], [0, 1], np.array(threshold), *others), HOP_S)


def follow(
    events: EventTracker, dog: str, water: str = "", timed: bool = True
) -> list[Event | EventEnd]:
    messages = []
    for number, marks in enumerate(zip(dog, water.ljust(len(dog), "."), strict=True), 1):
        logits = np.array([LOGITS[mark] for mark in marks], np.float32)
        recency = np.array([-1 if mark == "o" else 1 for mark in marks], np.float32)
        messages += events.step(round(number * HOP_S, 3), logits, recency if timed else None)
    return [*messages, *events.reset()]


def spans(messages: list[Event | EventEnd], label: str = "dog") -> list[tuple[float, float]]:
    raised = [m.start for m in messages if isinstance(m, Event) and m.label == label]
    ended = [(m.start, m.end) for m in messages if isinstance(m, EventEnd) and m.label == label]
    assert raised == [start for start, _ in ended]
    return ended


def test_an_event_has_the_times_of_its_sound_and_its_highest_score() -> None:
    messages = follow(tracker(), "..++###ooo...")
    assert spans(messages) == [(0.64, 1.6)]
    assert messages[-1].score == pytest.approx(1 / (1 + np.exp(-3)))


def test_one_hop_raises_an_event_only_if_it_is_well_over_the_threshold() -> None:
    assert not follow(tracker(), "..+...")
    assert len(spans(follow(tracker(), "..#..."))) == 1


def test_barks_that_share_a_window_are_counted_apart() -> None:
    barks = "." + "###ooo" * 3 + "..."
    assert [start for start, _ in spans(follow(tracker(), barks))] == [0.32, 2.24, 4.16]
    assert len(spans(follow(tracker(), barks, timed=False))) == 1
    assert len(spans(follow(tracker(hold_s=2), barks))) == 1


def test_a_long_sound_outlasts_the_short_ones_that_hide_it() -> None:
    messages = follow(tracker(), ("." * 30 + "###ooo") * 4, ("#" * 30 + "......") * 4)
    assert len(spans(messages, "water")) == 1
    assert len(spans(messages, "dog")) == 4


def test_an_event_goes_on_just_under_its_threshold_but_does_not_begin_there() -> None:
    assert len(spans(follow(tracker(), ".##-------##..."))) == 1
    assert not follow(tracker(), ".-------...")


def test_confirming_drops_short_sounds_and_keeps_the_start_of_long_ones() -> None:
    assert not follow(tracker(confirm_s=1.5), ".###......")
    assert spans(follow(tracker(confirm_s=1.5), ".########..."))[0][0] == 0.32


def test_sensitivity_moves_every_threshold_but_an_ignored_one() -> None:
    assert not follow(tracker(sensitivity=0), ".####.", ".####.")
    keen = tracker((0.5, np.inf), sensitivity=1)
    assert [message.label for message in follow(keen, ".----.", ".####.")] == ["dog", "dog"]
    assert keen.thresholds[0] < 0.05 and keen.thresholds[1] == 1


def test_the_exposed_scores_and_thresholds_are_those_that_decide() -> None:
    events = tracker((0.7, 0.7))
    assert events.idle
    [event] = events.step(HOP_S, np.array([1, 0.7], np.float32))
    assert (events.scores >= events.thresholds).tolist() == [True, False]
    assert (event.label, event.score) == ("dog", events.scores[0])
    assert not events.idle


@pytest.mark.parametrize(("length", "count"), [(1, 1), (64, 1), (65, 5), (500, 32)])
def test_a_clips_windows_cover_it_however_it_arrives(length: int, count: int) -> None:
    clip = np.repeat(np.arange(length, dtype=np.float32)[:, None], PANNS.bands, axis=1)
    windows = np.stack(list(clip_windows([clip], PANNS, 64)))
    assert windows.shape == (count, 64, PANNS.bands)
    assert set(range(length)) <= set(windows[..., 0].ravel())
    assert np.array_equal(windows, list(clip_windows(np.array_split(clip, 9), PANNS, 64)))


def test_a_clip_follows_its_loud_windows() -> None:
    embedding = clip_embedding(np.eye(2, dtype=np.float32), np.array([10, -20], np.float32))
    assert embedding == pytest.approx(np.array([10, 1]) / np.sqrt(101))
