import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from foil_edge import ClassRule, Event, EventEnd, FoilError, Rules, read_rules
from foil_edge.audio.frontend import PANNS
from foil_edge.runtime.events import Detector
from foil_edge.runtime.head import Head, Prediction
from foil_edge.runtime.prominence import Prominence

# A hop is a letter: that class for sure, in lower case only just, or "." for background.
PREDICTIONS = {
    "A": ([0.9, 0.1], 1), "a": ([0.6, 0.4], 1), "B": ([0.1, 0.9], 1), "?": ([0.5, 0.5], 1),
    ".": ([0.9, 0.1], 0), "+": ([0.9, 0.9], 1),
}  # fmt: skip


def detect(hops, rules=None, new_for=100, multi_label=False):
    head, messages = Head(["a", "b"], [0.55, 0.55], multi_label=multi_label), []
    detector = Detector(head, rules or Rules(), 0.32, lambda: at < new_for)
    for at, hop in enumerate(hops):
        prediction = Prediction(*map(np.float32, PREDICTIONS[hop]))
        messages += detector.step(round(0.32 * (at + 1), 2), prediction)
    return messages + detector.reset()


def labels(*arguments, **options):
    return "".join(m.label for m in detect(*arguments, **options) if isinstance(m, Event))


def test_an_event_has_its_times_and_its_best_score():
    assert detect("..aaAA......") == [
        Event("a", 0.64, pytest.approx(0.6)),
        EventEnd("a", 0.64, 1.92, pytest.approx(0.9)),
    ]


@pytest.mark.parametrize(
    ("hops", "wanted"),
    [
        ("......", ""),
        (".A.A.A.", ""),
        ("BAAAA", "a"),
        ("AAA..AAA", "a"),
        ("AAA.....AAA", "aa"),
        ("AAA??????AAA", "a"),
        ("AAABBAAA", "a"),
        ("AAABBBBBBBB", "ab"),
    ],
)
def test_one_sound_is_one_event(hops, wanted):
    assert labels(hops) == wanted


def test_only_a_new_sound_raises_an_event():
    assert labels("AAAAAABBBBBBBB", new_for=8) == "a"


@pytest.mark.parametrize(
    ("levels_db", "is_new"),
    [
        ([-50] * 18, False),
        ([-50] * 16 + [-35] * 2, True),
        ([-10] * 18, True),
        ([-50] * 8 + [0] * 2 + [-30] * 8, False),
    ],
)
def test_a_sound_is_new_if_it_stands_out_or_is_loud_and_has_not_faded(levels_db, is_new):
    prominence = Prominence(PANNS, 0.32, 18)
    for level in levels_db:
        prominence.observe(np.full((32, 64), level, np.float32))
    assert prominence.has_new_sound() == is_new


def test_a_multi_label_model_raises_events_side_by_side():
    assert labels("++++", multi_label=True) == "ab"


@pytest.mark.parametrize(
    ("rules", "wanted"),
    [
        (Rules(), "aab"),
        (Rules(threshold=0.7), "ab"),
        (Rules(classes={"A": ClassRule(threshold=0.7)}), "ab"),
        (Rules(classes={"a": ClassRule(hold_s=3)}), "ab"),
        (Rules(classes={"b": ClassRule(confirm_s=2)}), "aa"),
        (Rules(only=["b"]), "b"),
        (Rules(ignore=["B "]), "aa"),
    ],
)
def test_rules(rules, wanted):
    assert labels("aaa.....AAA............BBB", rules) == wanted


def test_rules_come_from_toml_and_mistakes_are_named(tmp_path):
    path = tmp_path / "rules.toml"
    path.write_bytes(b"\xef\xbb\xbfhold_s = 2\r\n[classes.a]\r\nthreshold = 0.8\r\n")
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


@given(st.text(list(PREDICTIONS), max_size=80), st.booleans())
def test_every_event_ends_once_before_its_class_starts_again(hops, multi_label):
    messages = detect(hops, multi_label=multi_label)
    for label in "ab":
        own = [m for m in messages if m.label == label]
        assert [type(m) for m in own] == [Event, EventEnd] * (len(own) // 2)
        assert all(
            e.start == end.start < end.end for e, end in zip(own[::2], own[1::2], strict=True)
        )
