"""A run and its model on labelled clips."""

from dataclasses import dataclass
from pathlib import Path
from statistics import fmean

from foil_edge.data.dataset import Dataset
from foil_edge.runtime.evaluation import (
    Accuracy,
    Evaluation,
    chosen_classes,
    clips_to_score,
    summarize,
)
from foil_edge.runtime.model import Model
from foil_edge.study.scoring import ScoringSet
from foil_edge.training.run import Run


@dataclass(frozen=True)
class Scores:
    clips: int
    has_test_split: bool
    stages: dict[str, dict[str, Accuracy]]  # the domain just learned -> the domain scored
    run: Evaluation
    model: Evaluation | None
    same_class_percent: float | None


def score(run: Run, model: Model | None, dataset: Dataset, scratch: Path) -> Scores:
    """The last stage and the model are scored as `evaluate` scores them."""
    clips = clips_to_score(dataset, run.classes)
    tests = ScoringSet(
        clips, run.classes, run.front_end, run.window_s, scratch, run.head.pools_embeddings
    )
    in_float = tests.chosen(run)
    final, quantized, same = summarize(clips, in_float), None, None
    if model:
        in_int8 = chosen_classes(model, clips, "scoring in INT8")
        quantized = summarize(clips, in_int8)
        same = 100 * fmean(a == b for a, b in zip(in_float, in_int8, strict=True))
    # A checkpoint whose classes gave way to the user's has no stage to score.
    earlier = (each for each in run.history()[:-1] if each.classes)
    stages = {each.system.stages[0].domain: tests.accuracy(each) for each in earlier}
    stages[run.domains[-1].name] = final.domains
    return Scores(len(clips), dataset.has_test_split, stages, final, quantized, same)
