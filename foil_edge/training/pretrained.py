"""A checkpoint's network as a run's first expert."""

from dataclasses import replace
from pathlib import Path

import torch

from foil_edge.console import progress
from foil_edge.data.audioset import AUDIOSET_THRESHOLD, audioset_classes
from foil_edge.data.labels import DCASE_CLASSES, clean_name, read_class_names
from foil_edge.errors import FoilError
from foil_edge.training.data.other_sounds import OtherSounds
from foil_edge.training.device import seeded
from foil_edge.training.head.detection import with_detectors, with_examples
from foil_edge.training.head.examples import replay_cache
from foil_edge.training.models.backbone import Backbone, frozen
from foil_edge.training.replay.inversion import ROBUST_BATCH, invert_robustly
from foil_edge.training.replay.schedule import replay_sample
from foil_edge.training.run import Domain, ExpertNetwork, Run
from foil_edge.training.settings import FROZEN_RECIPE, Choices, resolve

BASE_WINDOW_S = 1.92


def _class_names(network: Backbone, class_file: Path | None) -> list[str]:
    dimensions = network.dimensions
    if class_file:
        classes = read_class_names(class_file)
        if len(classes) != dimensions.outputs:
            raise FoilError(
                f"{class_file} names {len(classes)} classes, and the checkpoint has "
                f"{dimensions.outputs}."
            )
        return classes
    if dimensions.architecture == "mobilenet" and dimensions.outputs == len(audioset_classes()):
        return audioset_classes()
    if not dimensions.multi_label and dimensions.outputs == len(DCASE_CLASSES):
        return list(DCASE_CLASSES)
    return [f"class_{index}" for index in range(dimensions.outputs)]


def first_run(network: Backbone, domain: str | None, class_file: Path | None) -> Run:
    """It classifies with the checkpoint's own output layer."""
    dimensions, classes = network.dimensions, _class_names(network, class_file)
    name = clean_name(domain or "AudioSet") if dimensions.multi_label else (domain or "D1").upper()
    domains = [Domain(name, list(range(len(classes))), clips=0, imported=True)]
    first, is_base = ExpertNetwork(name, frozen(network)), dimensions.architecture == "mobilenet"
    choices = Choices(recipe=FROZEN_RECIPE, window=BASE_WINDOW_S) if is_base else Choices()
    run = Run.of_network(resolve(choices), "checkpoint", classes, domains, first)
    if not dimensions.multi_label:
        return with_detectors(with_examples(Run.empty(run.settings), run, replay_sample(run)))
    if not is_base:
        return run
    run = replace(run, started_from=f"mn{round(10 * dimensions.width):02}")
    if classes != audioset_classes():
        return run
    return replace(run, origin="base", thresholds=[AUDIOSET_THRESHOLD] * len(classes))


def with_other_sounds(run: Run) -> Run:
    """Replay of every class, for calibration and for the negatives of later detectors."""
    network, rng, inverted = run.primary(), seeded(run.settings.seed, "other sounds"), []
    for labels in progress(torch.arange(len(run.classes)).split(ROBUST_BATCH), "replaying classes"):
        inverted += invert_robustly(network, labels, rng)
    return replace(run, other_sounds=OtherSounds.of(replay_cache(run.front_end, inverted, rng)))
