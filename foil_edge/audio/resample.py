"""Any source's sample rate, brought to the front end's 32 kHz."""

import numpy as np
import soxr

from foil_edge.audio.frontend import RATE, Floats
from foil_edge.errors import FoilError

MIN_RATE, MAX_RATE = 1_000, 768_000

# From 44.1 kHz, "HQ" moves no mel band by more than 0.001 dB and "LQ" moves the top one by 4.6 dB,
# for a tenth less time.
_QUALITY = "HQ"


def check_rate(rate: int) -> None:
    if not MIN_RATE <= rate <= MAX_RATE:
        raise FoilError(f"the sample rate must be {MIN_RATE:,} to {MAX_RATE:,} Hz, not {rate:,}")


class Resampler:
    """Mono samples at `rate` to 32 kHz. The result does not depend on how they are cut up."""

    def __init__(self, rate: int) -> None:
        check_rate(rate)
        self._stream = (
            None if rate == RATE else soxr.ResampleStream(rate, RATE, 1, quality=_QUALITY)
        )

    def push(self, samples: Floats) -> Floats:
        """What is ready so far, which may be nothing: the filter holds some back."""
        return self._resample(samples, last=False)

    def finish(self) -> Floats:
        """What was held back. Nothing can be pushed after this."""
        return self._resample(np.empty(0, np.float32), last=True)

    def _resample(self, samples: Floats, last: bool) -> Floats:
        samples = np.ascontiguousarray(samples, np.float32)
        return samples if self._stream is None else self._stream.resample_chunk(samples, last)
