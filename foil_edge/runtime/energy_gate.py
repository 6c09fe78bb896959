"""Knowing when the networks would only say "background" again."""

from collections import deque

import numpy as np

from foil_edge.audio.frontend import Floats

PEAK_MARGIN_DB = 4.0
MEAN_MARGIN_DB = 2.5


class EnergyGate:
    """Closes after a whole window of background, until some band rises above that."""

    def __init__(self, window_hops: int) -> None:
        self._calm: deque[Floats] = deque(maxlen=window_hops)
        self._ceilings: tuple[Floats, Floats] | None = None

    def observe(self, hop: Floats, is_background: bool) -> None:
        """Take a hop that the networks have scored."""
        self._ceilings = None
        if not is_background:
            self._calm.clear()
            return
        self._calm.append(hop)
        if len(self._calm) == self._calm.maxlen:
            hops = np.stack(self._calm)
            peaks, means = hops.max(axis=(0, 1)), hops.mean(axis=1).max(axis=0)
            self._ceilings = peaks + PEAK_MARGIN_DB, means + MEAN_MARGIN_DB

    def stays_closed(self, hop: Floats) -> bool:
        if self._ceilings is None:
            return False
        peaks, means = self._ceilings
        if (hop <= peaks).all() and (hop.mean(axis=0) <= means).all():
            return True
        self.reset()
        return False

    def reset(self) -> None:
        self._calm.clear()
        self._ceilings = None
