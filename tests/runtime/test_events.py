"""From a head's logits to events, under the user's rules."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from foil_edge import ClassRule, Event, EventEnd, FoilError, Rules, read_rules
from foil_edge.data.audioset import HOUSEHOLD_ALERTS, audioset_classes
from foil_edge.runtime.events import EventDetector
from foil_edge.runtime.head import OTHER_CLASS_LOGITS, Head

HEAD = Head(["a", "b"], [0.5, 0.5], {"classes": 2, "detectors": 2, "recency": 2})
# A hop is a letter: that class for sure, in lower case only just, "+" for both, "." for neither.
DETECTORS = {"A": [5, -3], "a": [0.5, -3], "B": [-3, 5], "+": [5, 5], ".": [-3, -3]}


def detect(hops, rules=None, head=HEAD, logits_of=lambda hop: [0, 0, *DETECTORS[hop], 1, 1]):
    detector, messages = EventDetector(head, rules or Rules(), 0.32), []
    for at, hop in enumerate(hops):
        messages += detector.step(round(0.32 * (at + 1), 2), np.float32(logits_of(hop)))
    return messages + detector.tracker.reset()


def labels(*arguments, **options):
    return "".join(m.label for m in detect(*arguments, **options) if isinstance(m, Event))


@pytest.mark.parametrize(
    ("hops", "wanted"),
    [("......", ""), ("AAA.AAA", "a"), ("AAA.......AAA", "aa"), ("AAA++AAAAAA++AAA", "abb")],
)
def test_one_sound_is_one_event_whatever_else_is_heard(hops, wanted):
    assert labels(hops) == wanted


@pytest.mark.parametrize(
    ("rules", "wanted"),
    [
        (Rules(), "aab"),
        (Rules(threshold=0.7), "ab"),
        (Rules(sensitivity=0.3), "ab"),
        (Rules(sensitivity=0.3, classes={"a": ClassRule(sensitivity=0.5)}), "aab"),
        (Rules(classes={"A": ClassRule(threshold=0.7)}), "ab"),
        (Rules(classes={"a": ClassRule(hold_s=3)}), "ab"),
        (Rules(classes={"b": ClassRule(confirm_s=2)}), "aa"),
        (Rules(only=["b"]), "b"),
        (Rules(ignore=["B "]), "aa"),
        (Rules(ignore=["a", "b"]), ""),
    ],
)
def test_rules(rules, wanted):
    assert labels("aaaa.....AAA............BBB", rules) == wanted


def test_a_model_of_format_1_raises_events_while_its_gate_is_open():
    head = Head(["a", "b"], [0.6, 0.6], {"classes": 2, "gate": 24})

    def logits_of(hop):
        return [*DETECTORS[hop.upper()], *[1 if hop.islower() else 9] * 12, *[0] * 12]

    assert labels("AAAA" + "b" * 6 + "BBBB", head=head, logits_of=logits_of) == "ab"
    assert labels("bbbb", head=head, logits_of=logits_of) == ""
    assert labels("bbbb", Rules(gate=0.5), head, logits_of) == "b"


def test_a_base_raises_household_alerts_and_whatever_the_rules_name():
    names = audioset_classes()
    base = Head(names, [0.3] * 527, {"classes": 527}, multi_label=True, alerts=[*HOUSEHOLD_ALERTS])
    assert set(Rules().limits(base).classes) == set(HOUSEHOLD_ALERTS)
    named = Rules(also=["music"], ignore=["bark"], classes={"Cough": ClassRule(threshold=0.6)})
    assert set(named.limits(base).classes) == {*HOUSEHOLD_ALERTS, "Music", "Cough"} - {"Bark"}
    assert Rules(only=["Speech"]).limits(base).classes == ["Speech"]
    with pytest.raises(FoilError, match="like it: Baby laughter; Baby cry, infant cry"):
        Rules(also=["baby"]).limits(base)

    beside = Head(["dog", "b"], [0.5, 0.5], HEAD.parts | {"audioset": 527})
    assert Rules(also=["Dog", "Speech"]).limits(beside).classes == ["dog", "b", "Speech"]

    def logits_of(hop):
        return [0, 0, *DETECTORS[hop], -1, 1, *np.where(np.array(names) == "Music", 3, -9)]

    assert labels("BBBB", Rules(also=["Music", "Speech"]), beside, logits_of) == "bMusic"


def test_rules_come_from_toml_and_mistakes_are_named(tmp_path):
    path = tmp_path / "rules.toml"
    path.write_bytes(b"\xef\xbb\xbfgate = 0.8\r\nhold_s = 2\r\n[classes.a]\r\nthreshold = 0.8\r\n")
    assert read_rules(path) == Rules(hold_s=2, classes={"a": ClassRule(threshold=0.8)})
    for text, cause in (
        ("hold = 2", "unknown field `hold`"),
        ("threshold = 80", "<= 1"),
        ("x =", "rules.toml"),
    ):
        path.write_text(text)
        with pytest.raises(FoilError, match=cause):
            read_rules(path)
    with pytest.raises(FoilError, match="'dog'"):
        detect("", Rules(ignore=["dog"]))


@given(st.text(list(DETECTORS), max_size=80))
def test_every_event_ends_once_before_its_class_starts_again(hops):
    messages = detect(hops)
    for label in "ab":
        own = [m for m in messages if m.label == label]
        assert [type(m) for m in own] == [Event, EventEnd] * (len(own) // 2)
        assert all(
            e.start == end.start < end.end for e, end in zip(own[::2], own[1::2], strict=True)
        )


@given(st.lists(st.tuples(*[st.floats(-9, 9, width=32)] * 2), min_size=1, max_size=5))
def test_an_overlap_detector_counts_only_as_far_as_another_class_is_heard(pairs):
    alone, overlap = map(list, zip(*pairs, strict=True))
    count, parts = len(pairs), ("classes", "detectors", "overlap")
    head = Head(list("abcde")[:count], [0.5] * count, dict.fromkeys(parts, count))
    logits = head.logits([np.ones(1, np.float32)], lambda _: np.float32(alone + alone + overlap))
    for at, logit in enumerate(logits[head.spans["detectors"]]):
        other = max(alone[:at] + alone[at + 1 :], default=-np.inf) - OTHER_CLASS_LOGITS
        assert logit == pytest.approx(max(alone[at], min(overlap[at], other)), abs=1e-5)
