from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import public_data

from foil_edge.data.dataset import Clip
from foil_edge.data.labels import DCASE_CLASSES, MAX_CLASSES, match_name
from foil_edge.data.summary import describe_classes


def described(labels, known=()):
    clips = [Clip(Path(f"{at}.wav"), label, "hall", "train") for at, label in enumerate(labels)]
    return describe_classes(clips, known)


def alike(labels, known=()):
    return [line for line in described(labels, known) if "look alike" in line]


def test_classes_are_listed_with_their_counts_and_new_ones_first():
    labels = ["Bell"] * 3 + ["kettle"] + ["background"] * 2
    assert described(labels, ["bell", "siren"]) == [
        "hall: 2 classes (1 new), 6 clips.",
        "  kettle: 1 clip (new)",
        "  Bell: 3 clips",
        "  background: 2 clips",
        "hall: the class kettle has one clip. It needs more.",
    ]
    assert "new" not in "".join(described(labels))


@pytest.mark.parametrize(
    "pair",
    [
        "dog dog_bark", "bark dog_bark", "dog DogBarking", "dog dogs", "dog dogg", "dog dog2",
        "knock knocking", "doorbell door-bell", "glass_break break_glass", "siren sirne",
        "kettle ketle", "vacuum vacume", "whistle wistle", "siren siran", "bébés bebés",
    ],
)  # fmt: skip
def test_names_that_look_alike_are_pointed_out(pair):
    for first, second in (pair.split(), pair.split()[::-1]):
        for (line,) in (alike([first, second]), alike([first], [second])):
            assert {first, second} <= set(line.split())
        assert not alike([first, second], [first, second])


@pytest.mark.parametrize(
    "names",
    [
        "digit_1 digit_2 digit_10 digit_11", "0 1 10 11", "zone_a zone_b", "speakerA speakerB",
        "cat car cart", "rain train", "dog_bark dog_howl", "dog not_dog", "1_12 11_2", "+ -",
        "serial100001 serial100002", " ".join(DCASE_CLASSES),
    ],
)  # fmt: skip
def test_different_names_are_left_alone(names):
    assert not alike(names.split())


def test_no_two_classes_of_esc50_look_alike():
    names = [path.name for path in public_data("esc50").iterdir() if path.is_dir()]
    assert len(names) == 50 and not alike(names)


def test_a_misspelled_background_is_pointed_out():
    assert "backround and background" in alike(["backround"])[0]


@given(
    st.lists(st.sampled_from(["dog", "DOG", "phone", "cat"]) | st.text(min_size=1), min_size=1),
    st.sampled_from([["dog"], ["dog_bark"], DCASE_CLASSES]),
)
def test_a_class_is_new_if_training_would_add_it(labels, known):
    new = {label for label in labels if match_name(label, known) is None}
    assert f"({len(new)} new)" in described(labels, known)[0]


def test_the_most_classes_fit_two_screens():
    labels = ["dog", *(f"dog_{number}" for number in range(1, MAX_CLASSES))]
    lines = described(labels, [f"bird_{number}" for number in range(MAX_CLASSES)])
    assert len(lines) < 80
    assert "  and 1,950 more" in lines and "Other names that look alike: 1,989." in lines
