"""Whether anything new has been heard, judged by level alone."""

from collections import deque

import numpy as np
from numpy.typing import NDArray

from foil_edge.audio.frontend import Floats, FrontEnd, level_db

GROUPS = 8  # of neighbouring bands
NEW_S = 1.28  # a sound counts as new for this long
FADED_DB = 10  # this far under the loudest in view, it is only that sound's tail
STANDS_OUT_DB = 10  # over the usual level of some group
QUIET_ROOM_DB, LOUD_DB = -10.0, 0.0  # the levels of noise at about -40 and -30 dBFS


def _a_weighting_db(hz: NDArray[np.float64]) -> Floats:
    """As the ear hears, which discounts the rumble that fills most rooms (IEC 61672)."""
    square = hz**2
    middle = np.sqrt((square + 107.7**2) * (square + 737.9**2))
    poles = (square + 20.6**2) * middle * (square + 12194**2)
    return (20 * np.log10((12194 * square) ** 2 / poles) + 2).astype(np.float32)


class Prominence:
    """The networks readily misname the tail of a sound, and the murmur of a room."""

    def __init__(self, front_end: FrontEnd, hop_s: float, hops_in_view: int) -> None:
        self._weighting_db = _a_weighting_db(front_end.band_edges_hz[1:-1])
        self._new_hops = max(1, round(NEW_S / hop_s))
        self._hops: deque[Floats] = deque(maxlen=hops_in_view)

    def observe(self, hop: Floats) -> None:
        if not self._hops:
            # What came before is taken to be this hop less its peaks, and no louder than a room.
            usual = np.median(hop, axis=0)
            excess_db = max(0.0, float(level_db(usual + self._weighting_db)) - QUIET_ROOM_DB)
            before = np.minimum(hop, usual + STANDS_OUT_DB / 2) - excess_db
            self._hops.extend([before] * (self._hops.maxlen or 0))
        self._hops.append(hop)

    def reset(self) -> None:
        self._hops.clear()

    def has_new_sound(self) -> bool:
        hops = np.stack(self._hops) + self._weighting_db
        peaks = level_db(hops).max(axis=1)
        newest = peaks[-self._new_hops :].max()
        if newest < peaks.max() - FADED_DB:
            return False
        groups = level_db(hops.reshape(*hops.shape[:2], GROUPS, -1)).max(axis=1)
        rise = groups[-self._new_hops :] - np.percentile(groups, 25, axis=0)
        return bool(newest > LOUD_DB or rise.max() > STANDS_OUT_DB)
