"""Fitting the taught layer: a detector for a class with clips, a veto for one with false alarms."""

from collections.abc import Collection, Sequence
from dataclasses import replace
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from foil_edge.audio.frontend import Floats
from foil_edge.data.dataset import BACKGROUND
from foil_edge.runtime.head import Head, concatenate
from foil_edge.runtime.taught import NEVER, Taught, TaughtLayer
from foil_edge.teaching.kit import Kit
from foil_edge.training.data.known_clips import KnownClip
from foil_edge.training.head.detector import FROM_SCRATCH, PRETRAINED, Bools, fit_detectors
from foil_edge.training.head.effect import holding
from foil_edge.training.head.examples import NOTHING, Examples
from foil_edge.training.head.linear import Linear, logistic_regression
from foil_edge.training.head.windows import unmixed

STAND_INS, MOST_STAND_INS = 200, 500  # of the class being fitted, and of all the others
NEAR = 1.0  # a window this far under a class's threshold counts as a false alarm too
VETO_PENALTY, VETO_STEPS = 0.005, 12
# A veto sets in at this share of the way from the class's usual window to the hardest false
# alarms. It takes from those LOGITS, and SLOPE times what they were over the threshold.
VETO_SHARE, VETO_LOGITS, VETO_SLOPE = 0.25, 1.5, 2.0
BLIND_VETO_SHARE = 0.8  # where nothing is known of the class's windows
HARDEST, LEAST_GAP = 0.9, 0.1
MOST_VETO_EXAMPLES = 300  # on either side


class Fitter:
    """Works on examples whose labels index the classes of `taught`."""

    def __init__(self, exported: Head, kit: Kit, sizes: Sequence[int], window_s: float) -> None:
        """`sizes` are those of the networks' embeddings."""
        self._exported, self._kit, self._window_s = exported, kit, window_s
        self._splits = np.cumsum(sizes)[:-1]

    @cached_property
    def negatives(self) -> Floats:
        return self._kit.negatives.embeddings.astype(np.float32)

    @cached_property
    def _spread(self) -> Floats:
        deviations = self.negatives[::3] - self.negatives[::3].mean(axis=0)
        return deviations / np.sqrt(np.square(deviations).sum(axis=1).mean())

    def joined(self, embeddings: NDArray[np.float16]) -> Floats:
        """Taught examples keep each embedding's length, which a network's output layer needs."""
        return concatenate(np.split(embeddings.astype(np.float32), self._splits, axis=1))

    def heard(self, examples: Examples) -> tuple[Floats, Floats]:
        """What `TaughtLayer.margins` takes, for taught examples."""
        joined = self.joined(examples.embeddings)
        is_own_layer = self._exported.multi_label
        x = examples.embeddings.astype(np.float32) if is_own_layer else joined
        return self._kit.logits(x), joined

    def imagined(self, joined: Floats) -> tuple[Floats, Floats]:
        """The same for negatives and stand-ins, which tell nothing of an output layer."""
        if self._exported.multi_label:
            return np.full((len(joined), len(self._exported.classes)), NEVER), joined
        return self._kit.logits(joined), joined

    def stand_ins(self, sources: Sequence[int], count: int, seed: int = 0) -> Floats:
        """For the windows that these exported classes were trained on. There may be none."""
        summaries = self._kit.summaries
        parts = [
            summaries.draw(label, count, self._spread, np.random.default_rng([seed, label]))
            for label in sources
            if label in summaries.labels
        ]
        return np.concatenate([self.negatives[:0], *parts])

    def _detectors(
        self, taught: Taught, names: list[str], examples: Examples, joined: Floats
    ) -> tuple[Linear, Linear]:
        sources = taught.sources(self._exported)
        places = np.array([*(names.index(n) if n in names else NOTHING for n in sources), NOTHING])
        parts = [replace(examples, embeddings=joined.astype(np.float16))]
        others = max(1, min(STAND_INS, MOST_STAND_INS // len(sources)))
        for label, (name, each) in enumerate(sources.items()):
            parts.append(
                unmixed(self.stand_ins(each, STAND_INS if name in names else others), label)
            )
        parts = [part.relabelled(places) for part in parts]
        examples = Examples.concatenate([*parts, self._kit.negatives])
        is_pretrained = self._exported.output_layer == "audioset" or self._exported.multi_label
        calibration = PRETRAINED if is_pretrained else FROM_SCRATCH
        fitted = fit_detectors(examples, len(names), self._window_s, calibration)
        return fitted.presence, fitted.recency

    def _veto(self, own: Floats, false_alarms: Floats, margins: Floats) -> tuple[Floats, float]:
        """Negative for what is like the false alarms, which were `margins` over the threshold."""
        share = VETO_SHARE if len(own) else BLIND_VETO_SHARE
        own, false_alarms = (
            x[:: -(-len(x) // MOST_VETO_EXAMPLES)]
            for x in (own if len(own) else self.negatives, false_alarms)
        )
        counts = [len(own), len(false_alarms)]
        x = np.concatenate([own, false_alarms])
        x -= (own.mean(axis=0) + false_alarms.mean(axis=0)) / 2
        x /= (spread := np.sqrt(np.square(x).sum(axis=1).mean()))
        targets = np.repeat(np.array([1, 0], np.float32), counts)[None]
        weights = np.repeat(0.5 / np.array(counts, np.float32), counts)[None]
        start = np.zeros((1, x.shape[1]), np.float32)
        weight = logistic_regression(x, targets, weights, VETO_PENALTY, start, VETO_STEPS)[0]
        usual, hardest = np.median(own @ weight), np.quantile(false_alarms @ weight, HARDEST)
        gap = max(usual - hardest, LEAST_GAP * spread)
        scale = (VETO_LOGITS + VETO_SLOPE * max(0, float(np.quantile(margins, HARDEST)))) / (
            (1 - share) * gap
        )
        return scale * weight, -float(scale * (hardest + (1 - share) * gap))

    def fit(
        self,
        before: tuple[Taught, Linear],
        taught: Taught,
        clips: Sequence[KnownClip],
        examples: Examples,
        stale: Collection[str],
        fresh: Bools,
    ) -> tuple[Taught, Linear]:
        """The layer's rows. Those in `before` are kept, but for the `stale` classes and for the
        vetoes of classes that the `fresh` examples raise. `taught.detected` must be up to date.
        """
        old, layer = before
        kinds = [("presence", old.detected), ("recency", old.detected), ("veto", old.vetoed)]
        keys = [(kind, name) for kind, names in kinds for name in names]
        rows = dict(zip(keys, zip(*layer, strict=True), strict=True))
        detections, joined = self.heard(examples)

        def assembled(vetoed: list[str]) -> tuple[Taught, Linear]:
            picked = [rows[kind, n] for kind in ("presence", "recency") for n in taught.detected]
            picked += [rows["veto", name] for name in vetoed]
            weight = np.array([w for w, _ in picked], np.float32).reshape(-1, joined.shape[1])
            bias = np.array([b for _, b in picked], np.float32)
            return Taught(taught.renamed, taught.detected, vetoed), Linear(weight, bias)

        if names := [name for name in taught.detected if name in stale]:
            fits = self._detectors(taught, names, examples, joined)
            for kind, fit in zip(("presence", "recency"), fits, strict=True):
                rows |= {(kind, n): (w, b) for n, w, b in zip(names, *fit, strict=True)}

        unvetoed, layer = assembled([])
        margins = TaughtLayer(self._exported, unvetoed, *layer).margins(detections, joined)
        against = {c.number: BACKGROUND if c.label == BACKGROUND else c.mistaken_for for c in clips}
        mistakes = np.array(
            [against[number] or "" for number in examples.clips[:, 0].tolist()], str
        )
        mistakes[examples.whole | (examples.labels[:, 1] != NOTHING)] = ""
        is_background, vetoed = mistakes == BACKGROUND, []
        for label, (name, sources) in enumerate(taught.sources(self._exported).items()):
            is_false = (is_background | (mistakes == name)) & (margins[:, label] >= -NEAR)
            is_false &= ~examples.may_hold(label)
            if not is_false.any():
                continue
            if name in stale or (is_false & fresh).any():
                own = np.concatenate(
                    [self.stand_ins(sources, STAND_INS), joined[holding(examples, label)]]
                )
                rows["veto", name] = self._veto(own, joined[is_false], margins[is_false, label])
            if ("veto", name) in rows:
                vetoed.append(name)
        return assembled(vetoed)
