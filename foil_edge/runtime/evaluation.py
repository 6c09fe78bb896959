"""Accuracy on labelled clips."""

from collections import defaultdict
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, replace
from statistics import fmean

from foil_edge.console import say
from foil_edge.data.clip_audio import clip_audio
from foil_edge.data.dataset import BACKGROUND, Clip, Dataset
from foil_edge.data.labels import match_name, natural_key
from foil_edge.errors import FoilError
from foil_edge.runtime.clips import Scorer, classify_audio

Accuracy = dict[str, float]  # micro and macro, in percent


@dataclass(frozen=True)
class Evaluation:
    domains: dict[str, Accuracy]
    mean: Accuracy
    confusion: dict[str, dict[str, dict[str, int]]]  # domain -> class -> the class chosen -> clips
    background_clips: int = 0
    background_rejected: int = 0  # those that `classify` calls background
    sounds_rejected: int = 0  # clips of a class that it calls background; accuracy ignores that


def accuracy(truths: Sequence[Hashable], choices: Sequence[Hashable]) -> Accuracy:
    """Macro accuracy is the mean over the classes that are present."""
    by_class = defaultdict(list)
    for truth, choice in zip(truths, choices, strict=True):
        by_class[truth].append(100.0 * (truth == choice))
    every = [hit for hits in by_class.values() for hit in hits]
    return {"micro": fmean(every), "macro": fmean(map(fmean, by_class.values()))}


def mean_accuracy(domains: Mapping[str, Accuracy]) -> Accuracy:
    return {kind: fmean(each[kind] for each in domains.values()) for kind in ("micro", "macro")}


def summarize(clips: Sequence[Clip], choices: Sequence[str]) -> Evaluation:
    """A clip that holds several classes is right if any of them is chosen."""
    pairs: dict[str, list[tuple[str, str]]] = defaultdict(list)
    confusion: dict[str, dict[str, dict[str, int]]] = {}
    for clip, chosen in zip(clips, choices, strict=True):
        choice = clip.label if match_name(chosen, clip.others) else chosen
        pairs[clip.domain].append((clip.label, choice))
        row = confusion.setdefault(clip.domain, {}).setdefault(clip.label, {})
        row[choice] = row.get(choice, 0) + 1
    domains = {
        name: accuracy(*zip(*pairs[name], strict=True)) for name in sorted(pairs, key=natural_key)
    }
    return Evaluation(domains, mean_accuracy(domains), confusion)


def _test_clips(dataset: Dataset) -> list[Clip]:
    return dataset.select(split="test") or dataset.clips


def clips_to_score(dataset: Dataset, classes: Sequence[str]) -> list[Clip]:
    """The test clips, with their labels spelled as in `classes`."""
    if not dataset.has_test_split:
        say("There is no test split, so every clip is scored, including any that were trained on.")
    clips = [clip for clip in _test_clips(dataset) if clip.label != BACKGROUND]
    if not clips:
        raise FoilError("There are no clips to score: background is not a class.")
    spelling = {label: match_name(label, classes) for label in {clip.label for clip in clips}}
    if unknown := sorted(label for label, known in spelling.items() if known is None):
        raise FoilError(
            f"Unknown labels in the data: {', '.join(unknown)}. "
            f"The classes are: {', '.join(classes)}."
        )
    return [replace(clip, label=spelling[clip.label] or clip.label) for clip in clips]


def _named(scorer: Scorer, clips: Sequence[Clip], title: str) -> list[tuple[str, str]]:
    """What `classify` calls each clip, and its likeliest class."""
    named: dict[int, tuple[str, str]] = {}
    for places, blocks in clip_audio(clips, title):
        named |= dict.fromkeys(places, classify_audio(scorer, blocks)[:2])
    return [named[place] for place in range(len(clips))]


def chosen_classes(scorer: Scorer, clips: Sequence[Clip], title: str) -> list[str]:
    return [likeliest for _, likeliest in _named(scorer, clips, title)]


def evaluate(scorer: Scorer, dataset: Dataset) -> Evaluation:
    clips = clips_to_score(dataset, scorer.head.classes)
    background = [c for c in _test_clips(dataset) if c.label == BACKGROUND and not c.absent]
    named = _named(scorer, clips + background, "scoring")
    rejected = [label == BACKGROUND for label, _ in named]
    return replace(
        summarize(clips, [likeliest for _, likeliest in named[: len(clips)]]),
        background_clips=len(background),
        background_rejected=sum(rejected[len(clips) :]),
        sounds_rejected=sum(rejected[: len(clips)]),
    )
