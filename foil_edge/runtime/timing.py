"""Which windows and hops a network can take."""

import math

from foil_edge.errors import FoilError

DEFAULT_WINDOW_S = 4.0
DEFAULT_HOP_S = 0.32
MAX_WINDOW_S = 32.0


def _whole_strides(seconds: float, stride_s: float, most_s: float) -> bool:
    return 0 < seconds <= most_s and math.isclose(seconds / stride_s, round(seconds / stride_s))


def check_window(window_s: float, stride_s: float) -> None:
    if window_s != DEFAULT_WINDOW_S and not _whole_strides(window_s, stride_s, MAX_WINDOW_S):
        raise FoilError(
            f"A window is {DEFAULT_WINDOW_S:g} s, or a multiple of {stride_s} s up to "
            f"{MAX_WINDOW_S:g} s, such as 1.28. It cannot be {window_s:g} s."
        )


def check_hop(hop_s: float, stride_s: float, window_s: float) -> None:
    if not _whole_strides(hop_s, stride_s, window_s):
        raise FoilError(
            f"A hop is a multiple of {stride_s} s that fits in the {window_s:g} s window. "
            f"It cannot be {hop_s:g} s."
        )
