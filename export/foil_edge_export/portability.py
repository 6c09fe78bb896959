"""Scales at which every runtime rounds to the same integers.

One value that is rounded the other way makes all later layers round anew, so in a deep network a
few such values in a window move the scores as much as INT8 itself does.

A convolution divides each integer sum by its output's scale over the product of its input's and
its weights'. XNNPACK and ONNX Runtime round that quotient once. TFLite Micro rounds it twice, which
also lifts a fraction that is short of a half by up to 1 / (the divisor's next power of two). With
an even divisor, the nearest fraction is short by 1 / divisor, which is out of that reach.
"""

import numpy as np

from foil_edge.audio.frontend import Floats

# Runtimes break an exact half in different ways. These factors move it away from zero: by a few of
# float32's last bits, and for an 8-bit sum by a few of the 20 bits that XNNPACK keeps of a scale.
PAST_A_HALF, PAST_A_HALF_IN_A_SUM = 1 + 4e-7, 1 + 1e-4

_EVEN = np.arange(6, 4096, 2)  # a smaller one would cost too much of the weights' range
_LARGEST_ERROR = 255 * 5e-7  # of a quotient, from PAST_A_HALF and from float32
_DIVISORS = _EVEN[1 / _EVEN - 2 ** -np.ceil(np.log2(_EVEN)) > _LARGEST_ERROR]


def portable_scales(scales: Floats, input_scale: float, output_scale: float) -> Floats:
    """The next larger scales for weights that give such a divisor, where there is one near."""
    divisors = output_scale / input_scale / scales.astype(np.float64)
    smaller = _DIVISORS[_DIVISORS.searchsorted(divisors, "right") - 1]
    is_near = (divisors >= _DIVISORS[0]) & (divisors <= _DIVISORS[-1])
    return np.where(is_near, scales * (divisors / smaller * PAST_A_HALF), scales).astype(np.float32)
