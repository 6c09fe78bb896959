"""What `train` says about a domain's classes before the long work."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence

from foil_edge.data.dataset import BACKGROUND, Clip
from foil_edge.data.labels import DCASE_CLASSES, match_name, name_key, natural_key

MAX_LISTED_CLASSES = 50
MAX_REMARKS = 10  # of each kind
MIN_MISSPELLED_LETTERS = 5  # shorter words often differ by one letter: cat, car, cart

_NEGATIONS = (["no"], ["non"], ["not"])


def describe_classes(clips: Sequence[Clip], known: Sequence[str]) -> list[str]:
    """The lines to print for one domain's clips. `known` holds the classes learned so far."""
    if not clips:
        return []
    domain, counts = clips[0].domain, Counter(clip.label for clip in clips if not clip.absent)
    absent = Counter(name for clip in clips for name in clip.absent)
    background = counts.pop(BACKGROUND, 0)
    classes = sorted(counts, key=natural_key)
    new = _new_classes(classes, known)
    marks = dict.fromkeys(new if known else (), " (new)")
    # New classes come first, so that a long list does not hide them.
    listed = [
        f"  {label}: {_counted(counts[label], 'clip', 'clips')}{marks.get(label, '')}"
        for label in sorted(classes, key=lambda label: label not in marks)
    ]
    negatives = [f"  not {name}: {_counted(n, 'clip', 'clips')}" for name, n in absent.items()]
    singles = [
        f"{domain}: the class {label} has one clip. It needs more."
        for label in classes
        if counts[label] == 1
    ]
    similar = [
        f"{domain}: {label} and {other} look alike. If they are one sound, give them one name."
        for label, other in _similar_names(new, [*known, BACKGROUND])
    ]
    return [
        f"{domain}: {_counted(len(classes), 'class', 'classes')}"
        + (f" ({len(new):,} new)" if known else "")
        + f", {_counted(len(clips), 'clip', 'clips')}.",
        *_at_most(listed, MAX_LISTED_CLASSES, "  and {:,} more"),
        f"  {BACKGROUND}: {_counted(background, 'clip', 'clips')}",
        *_at_most(negatives, MAX_REMARKS, "  and {:,} more"),
        *_at_most(singles, MAX_REMARKS, "Other classes with one clip: {:,}."),
        *_at_most(similar, MAX_REMARKS, "Other names that look alike: {:,}."),
    ]


def _counted(count: int, one: str, many: str) -> str:
    return f"{count:,} {one if count == 1 else many}"


def _at_most(lines: list[str], limit: int, rest: str) -> list[str]:
    return lines if len(lines) <= limit else [*lines[:limit], rest.format(len(lines) - limit)]


def _new_classes(labels: Sequence[str], known: Sequence[str]) -> list[str]:
    """Those that `match_name` finds no match for, without comparing every pair."""
    keys, dcase = set(map(name_key, known)), known[: len(DCASE_CLASSES)]
    return [x for x in labels if name_key(x) not in keys and match_name(x, dcase) is None]


def _similar_names(new: Sequence[str], known: Sequence[str]) -> Iterator[tuple[str, str]]:
    """Each new name that resembles a known or an earlier one, with that name."""
    by_spelling: dict[str, str] = {}
    by_whole: dict[str, str] = {}
    by_part: dict[str, str] = {}
    for at, name in enumerate([*known, *new]):
        words = _words(name)
        stems = [_stem(word) for word in words]
        spellings, whole, parts = _spellings(words), [" ".join(sorted(stems))], _parts(stems)
        lookups = (by_spelling, spellings), (by_whole, whole + parts), (by_part, whole)
        other = next((index[key] for index, keys in lookups for key in keys if key in index), None)
        if other and at >= len(known):
            yield name, other
        for index, keys in ((by_spelling, spellings), (by_whole, whole), (by_part, parts)):
            for key in filter(None, keys):
                index.setdefault(key, name)


def _words(name: str) -> list[str]:
    """`DogBark-2` gives dog, bark and 2."""
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name)
    return re.findall(r"\d+|[^\d\s!-/:-@\[-`{-~]+", name_key(spaced))


def _stem(word: str) -> str:
    """Equal for knock, knocks and knocking, and for a word with a letter doubled."""
    word = re.sub(r"(?<=\D{3})(ing|es|e|s)$", "", word)
    return re.sub(r"(?<=\D)(\D)\1", r"\1", word)


def _parts(stems: list[str]) -> list[str]:
    """A name's first words and its last words: dog and bark for dog_bark, but not for not_dog."""
    if stems[:1] in _NEGATIONS:
        return []
    cuts = range(1, len(stems))
    return [" ".join(sorted(part)) for cut in cuts for part in (stems[:cut], stems[cut:])]


def _spellings(words: list[str]) -> list[str]:
    """The name with no separators, and with each letter left out in turn.

    Two names share one of these if a letter is missing, wrong or swapped with the next. A word's
    first letter always stays, since rain and train are two sounds.
    """
    joined, start = "".join(f"<{word}>" if word.isdigit() else word for word in words), 0
    spellings = [joined]
    for word in words:
        start = joined.index(word, start)
        if len(word) >= MIN_MISSPELLED_LETTERS and not word.isdigit():
            spellings += [
                joined[:at] + joined[at + 1 :] for at in range(start + 1, start + len(word))
            ]
        start += len(word)
    return spellings
