"""The study's results as Markdown tables and a plot."""

import re
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from statistics import fmean, stdev

from foil_edge.runtime.evaluation import mean_accuracy
from foil_edge.study.trial import (
    AT_ONCE,
    BASELINE,
    FOIL_STRONG,
    JOINT,
    JOINT_FROZEN,
    JOINT_STRONG,
    SEQUENTIAL,
    Stages,
    Trial,
)
from foil_edge.training.settings import DEFAULT_RECIPE, FROZEN_RECIPE

SYSTEM_TITLES = {
    FROZEN_RECIPE: "Frozen (the default with a base)",
    DEFAULT_RECIPE: "Sketch (the default from scratch)",
    FOIL_STRONG: "FoIL, strong augmentation",
    "foil": "FoIL",
    "foil-fdy": "FoIL-FDY",
    "foil-finetune": "FoIL-FineTune",
    "foil-noreplay": "FoIL-NoReplay",
    "ensemble": "Ensemble",
}
BASELINE_TITLES = {
    SEQUENTIAL: "Fine-tuning in sequence",
    BASELINE: "Batch norms for each domain",
    JOINT: "All at once, light augmentation",
    JOINT_STRONG: "All at once, strong augmentation",
    JOINT_FROZEN: "All at once, frozen",
}
ABLATION_TITLES = {"none": "None", "r": "R", "foil-noreplay": "M", "foil": "RM", "rf": "RF"}


def forgetting(stages: Stages, learned: Sequence[str]) -> float | None:
    """The mean fall of each earlier domain's macro accuracy from its best since it was learned."""
    falls = [
        max(stage[name]["macro"] for stage in stages[at:-1]) - stages[-1][name]["macro"]
        for at, name in enumerate(learned[: len(stages) - 1])
        if name in stages[-1]
    ]
    return fmean(falls) if falls else None


def _cell(values: Iterable[float | None]) -> str:
    known = [value for value in values if value is not None]
    return (
        f"{fmean(known):.1f} ± {stdev(known):.1f}"
        if len(known) > 1
        else "".join(f"{x:.1f}" for x in known)
    )


def _text(name: str) -> str:
    return re.sub(r"([\\`*_\[\]<>|&!~])", r"\\\1", name)


def _table(title: str, header: Sequence[str], rows: Sequence[Sequence[str]]) -> str:
    lines = [header, ["---"] * len(header), *rows]
    return (
        f"## {title}\n\n" + "".join(f"| {' | '.join(line)} |\n" for line in lines) + "\n"
        if rows
        else ""
    )


def write_tables(trials: Sequence[Trial], learned: Sequence[str]) -> str:
    results = {name: [trial.accuracy[name] for trial in trials] for name in trials[0].accuracy}
    domains = list(next(iter(results.values()))[0][0])

    def by_domain(name: str, stage: int) -> list[str]:
        return [
            _cell(stages[stage][domain]["macro"] for stages in results[name]) for domain in domains
        ]

    def final(title: str, titles: Mapping[str, str]) -> str:
        rows = [
            [
                shown,
                *by_domain(name, -1),
                *(
                    _cell(mean_accuracy(stages[-1])[kind] for stages in results[name])
                    for kind in ("macro", "micro")
                ),
                _cell(forgetting(stages, learned) for stages in results[name]),
            ]
            for name, shown in titles.items()
            if name in results
        ]
        return _table(
            title, ["", *map(_text, domains), "Mean macro", "Mean micro", "Forgetting"], rows
        )

    every_stage = [
        [shown, _text(domain), *by_domain(name, at)]
        for name, shown in (ABLATION_TITLES | SYSTEM_TITLES | BASELINE_TITLES).items()
        if name in results and name not in AT_ONCE
        for at, domain in enumerate(learned)
    ]
    similarity = [
        [name, _cell(100 * fmean(trial.similarity[name]) for trial in trials)]
        for name in trials[0].similarity
    ]
    return (
        f"# Study\n\nAccuracy in percent: mean ± standard deviation, seeds: {len(trials)}. "
        "A domain's figure is macro accuracy.\n\n"
        + final("Systems", SYSTEM_TITLES)
        + final("Baselines", BASELINE_TITLES)
        + final("Ablations", ABLATION_TITLES)
        + _table("After each domain", ["", "After", *map(_text, domains)], every_stage)
        + _table(
            "Generated against true embeddings",
            ["Generator", "Mean cosine, in percent"],
            similarity,
        )
    )


def plot_similarity(trials: Sequence[Trial], path: Path) -> None:
    from matplotlib.figure import Figure

    figure = Figure(figsize=(6, 3.5), layout="constrained")
    axes, names = figure.subplots(), list(trials[0].similarity)
    cosines = [[x for trial in trials for x in trial.similarity[name]] for name in names]
    axes.hist(cosines, 40, histtype="stepfilled", alpha=0.6, label=names)
    axes.set(
        xlabel="Cosine of the generated embedding to the true one",
        ylabel="Test windows of older domains",
    )
    axes.legend()
    figure.savefig(path, dpi=120)
