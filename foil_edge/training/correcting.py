"""Learning clips that are new or have moved in a known domain. No network changes."""

from collections.abc import Collection, Sequence
from dataclasses import replace

import msgspec
import numpy as np
import torch
from numpy.typing import NDArray

from foil_edge.data.labels import match_name
from foil_edge.errors import FoilError
from foil_edge.runtime.head import concatenate
from foil_edge.training.data.known_clips import Changes, KnownClip, TaughtExamples, records
from foil_edge.training.data.mel_cache import MelCache
from foil_edge.training.device import seeded
from foil_edge.training.head.detection import Embedder, ExampleMaker, with_detectors
from foil_edge.training.head.detector import Bools
from foil_edge.training.head.effect import involving
from foil_edge.training.head.embeddings import Embeddings
from foil_edge.training.head.examples import NOTHING, WINDOWS_A_CLIP, Examples
from foil_edge.training.head.prototypes import fit_prototypes
from foil_edge.training.head.windows import plain_windows
from foil_edge.training.incremental import logistic_stage
from foil_edge.training.run import Domain, Run, StoredDetectors

_NEIGHBOURS = 2000  # examples of a class among which a stored embedding looks for its clip


def windows_of(run: Run, clips: MelCache, embedder: Embedder) -> Examples:
    """Plain windows, whose clips count from zero."""
    embeds = [embedder(run.networks[name], run.window_frames) for name in run.system.networks]
    return plain_windows(clips, run.window_frames, lambda x: concatenate([e(x) for e in embeds]), 0)


def with_classifier(run: Run) -> Run:
    """With the newest stage of each system refitted to what the run stores."""
    systems, sizes = [], run.settings.sizes
    for system in run.systems:
        *earlier, last = system.stages
        if run.method.frozen and (last.head == "logistic" or not system.embeddings):
            last = replace(logistic_stage(run, validation=True), domain=last.domain)
        else:
            seeded(run.settings.seed, last.domain, "classifier")
            smoothed = run.settings.systems[system.name].replay == "sketch"
            given = len(run.classes), sizes.classifier_epochs, smoothed, last.weights
            last = replace(last, weights=fit_prototypes(system.embeddings.sounds, *given))
        systems.append(replace(system, stages=[*earlier, last]))
    return replace(run, systems=systems)


def with_detectors_of(run: Run, concerned: Collection[int]) -> Run:
    """The other classes keep their detectors. Their overlap detectors must know every class."""
    old, run = run.detectors, with_detectors(run)
    if not (old and (new := run.detectors)):
        return run
    kept = [label for label in range(old.biases.shape[1]) if label not in concerned]
    new.weights[:2, kept], new.biases[:2, kept] = old.weights[:2, kept], old.biases[:2, kept]
    new.found_percent[kept] = old.found_percent[kept]
    new.false_events_per_hour[kept] = old.false_events_per_hour[kept]
    return run


def _raised(detectors: StoredDetectors | None, examples: Examples) -> set[int]:
    if detectors is None:
        return set()
    return set(np.flatnonzero((detectors.logits(examples.embeddings) >= 0).any(axis=0)).tolist())


def _outdated(
    old: Examples, new: Examples, moved: Sequence[KnownClip], classes: list[str]
) -> Bools:
    """The stored examples of clips that have moved. A moved clip has kept its number."""
    is_outdated = involving(old, [clip.number for clip in moved])
    # Mixtures of background do not say which clip they hold, so the most alike are taken for it.
    unnamed = np.flatnonzero(old.clips[:, 0] == NOTHING)
    unnamed = unnamed[old.labels[unnamed, 0] == NOTHING]
    for clip in moved:
        own = new.embeddings[new.clips[:, 0] == clip.number].astype(np.float32)
        if clip.label not in (None, *classes) and len(own):
            likeness = (old.embeddings[unnamed].astype(np.float32) @ own.T).max(axis=1)
            is_outdated[unnamed[np.argsort(-likeness)[: 2 * WINDOWS_A_CLIP]]] = True
    return is_outdated


def _embeddings(stored: Embeddings, old: Examples, outdated: Bools, new: Examples) -> Embeddings:
    """What prototypes are fitted to. A stored embedding goes with its nearest example."""
    keep = torch.ones(len(stored), dtype=torch.bool)
    for label in np.unique(old.labels[outdated & (old.labels[:, 1] == NOTHING), 0]).tolist():
        rows = np.flatnonzero((old.labels == [label, NOTHING]).all(axis=1))
        rows, own = rows[:: -(-len(rows) // _NEIGHBOURS)], stored.labels == label
        likeness = stored.values[own] @ torch.from_numpy(old.embeddings[rows]).float().T
        keep[own] = torch.from_numpy(~outdated[rows])[likeness.argmax(1)]
    alone = new.subset((new.labels[:, 1] == NOTHING) & (new.replayed[:, 0] == NOTHING) & ~new.whole)
    alone = alone.subset(alone.labels[:, 0] != NOTHING)
    values, labels = torch.from_numpy(alone.embeddings), torch.from_numpy(alone.labels[:, 0])
    return stored[keep] + Embeddings(values.float(), labels.long())


def _absorbed(
    run: Run,
    domain: str,
    classes: list[str],
    clips: list[KnownClip],
    moved: list[KnownClip],
    new: Examples,
) -> Run:
    """`clips` and the examples count from zero. `moved` is what was known of some of them."""
    if len(run.systems) > 1:
        raise FoilError("An ensemble learns only whole domains. Give new clips a new domain.")
    total, former = sum(each.clips for each in run.domains), {c.key: c.number for c in moved}
    numbers, added = [], 0
    for clip in clips:
        numbers.append(former.pop(clip.key, total + added))
        added += numbers[-1] >= total
    clips = [
        msgspec.structs.replace(c, number=n, domain=domain)
        for c, n in zip(clips, numbers, strict=True)
    ]
    new = replace(new, clips=np.array([*numbers, NOTHING], np.int32)[new.clips])

    old = run.examples or new.subset(np.arange(0))
    outdated, system = _outdated(old, new, moved, run.classes), run.system
    if system.embeddings:
        system = replace(system, embeddings=_embeddings(system.embeddings, old, outdated, new))
    # A domain's labels are those that can be replayed, which a network's own layer must know.
    taught = set(new.labels[:, 0].tolist()) if run.method.frozen else set()
    domains = [
        Domain(d.name, sorted({*d.labels, *taught}), d.clips + added, d.held_out_accuracy)
        if d.name == domain
        else d
        for d in run.domains
    ]
    # As on a model, a new class leaves the others alone.
    corrections = new.subset((new.labels[:, 1] == NOTHING) & (new.labels[:, 0] < len(run.classes)))
    concerned = _raised(run.detectors, corrections) | set(new.labels[:, 0].tolist())
    concerned |= {run.classes.index(clip.label) for clip in moved if clip.label in run.classes}
    run = replace(
        run,
        classes=classes,
        domains=domains,
        systems=[system],
        clips=[*(clip for clip in run.clips if clip not in moved), *clips],
        examples=Examples.concatenate([old.subset(~outdated), new]),
    )
    return with_detectors_of(with_classifier(run), concerned)


def add_clips(
    run: Run, change: Changes, cache: MelCache, classes: list[str], embedder: Embedder
) -> Run:
    """`cache` holds the clips of `change`, which are of one domain."""
    domain = match_name(change.clips[0].domain, [each.name for each in run.domains]) or ""
    total = sum(each.clips for each in run.domains)
    # Under a name of their own, the mixtures count their clips from the run's total.
    mixtures = ExampleMaker(run, embedder).of(f"{domain}\n{total}", cache)
    mixtures = replace(mixtures, clips=np.maximum(mixtures.clips - total, NOTHING))
    examples = Examples.concatenate([windows_of(run, cache, embedder), mixtures])
    clips = records(change.clips, change.keys, classes, 0)
    return _absorbed(run, domain, classes, clips, change.outdated, examples)


def unlearned(run: Run, taught: TaughtExamples) -> list[KnownClip]:
    learned = {(clip.key, clip.folder) for clip in run.clips}
    return [clip for clip in taught.clips if (clip.key, clip.folder) not in learned]


def add_taught(run: Run, taught: TaughtExamples, domain: str) -> tuple[Run, Examples]:
    """What a model was taught joins `domain`. Also return the examples that were new."""
    clips = unlearned(run, taught)
    labels = dict.fromkeys(clip.label for clip in clips)
    added = [n for n in taught.classes if n in labels and not match_name(n, run.classes)]
    classes = [*run.classes, *added]
    if not classes:
        raise FoilError("The model was taught no class, so a run has nothing to learn from it.")
    names = {name: match_name(name, classes) for name in taught.classes}
    indices = [classes.index(name) if name else NOTHING for name in names.values()]
    places: NDArray[np.int32] = np.full(
        max(c.number for c in taught.clips) + 2, NOTHING - 1, np.int32
    )
    places[[*(clip.number for clip in clips), NOTHING]] = [*range(len(clips)), NOTHING]
    examples = taught.examples.relabelled(np.array([*indices, NOTHING]))
    examples = replace(examples, clips=places[examples.clips])
    examples = examples.subset(~involving(examples, [NOTHING - 1]))
    if domain not in (each.name for each in run.domains):  # a run that is only the base
        system = run.system
        primaries = system.primaries | {domain: system.networks[0]}
        stages = [*system.stages, replace(system.stages[-1], domain=domain)]
        systems = [replace(system, primaries=primaries, stages=stages)]
        run = replace(run, domains=[*run.domains, Domain(domain, [], 0)], systems=systems)
    keys = {clip.key for clip in clips}
    moved = [clip for clip in run.clips if clip.key in keys]
    clips = [KnownClip(c.key, 0, names.get(c.label or "") or c.label, c.folder) for c in clips]
    return _absorbed(run, domain, classes, clips, moved, examples), examples
