"""Where audio is missing from a recording, by its timestamps and its stated length."""

# Timestamps jitter, so a smaller gap waits until more is missing.
MIN_GAP_S = 0.1
# A damaged timestamp may lie years ahead. Gaps may add up to this, plus the audio so far.
MAX_GAPS_S = 600.0
_RESTART_S = 1.0  # timestamps that go back further have started again, as in joined files


class GapTracker:
    def __init__(self) -> None:
        self.origin_s: float | None = None  # the timestamp of time zero; by default, the first
        self.decoded_s = self.gaps_s = 0.0
        self.missing_at_end_s = 0.0
        self.stopped_by: str | None = None  # an error that ended the decoding early
        self.skipped_s = 0.0  # of jumps that were too long to fill

    @property
    def time_s(self) -> float:
        return self.decoded_s + self.gaps_s

    def gap_before(self, timestamp_s: float | None, duration_s: float) -> float:
        """Count one decoded frame, and return the seconds that are missing just before it."""
        gap_s = 0.0
        if timestamp_s is not None:
            if self.origin_s is None:
                self.origin_s = timestamp_s - self.time_s
            jump_s = timestamp_s - self.origin_s - self.time_s
            absurd = self.gaps_s + jump_s > MAX_GAPS_S + self.decoded_s
            if absurd or jump_s < -_RESTART_S:
                self.origin_s += jump_s
                self.skipped_s += max(jump_s, 0.0)
            elif jump_s >= MIN_GAP_S:
                gap_s = jump_s
        self.gaps_s += gap_s
        self.decoded_s += duration_s
        return gap_s

    def summary(self) -> str:
        """One line on what is missing, or nothing."""
        parts = []
        if self.gaps_s:
            parts.append(f"{self.gaps_s:.1f} s of audio is missing, and counts as silence")
        if self.skipped_s:
            parts.append("a jump in its timestamps is too long to fill, so later times are early")
        if self.missing_at_end_s >= MIN_GAP_S:
            parts.append(
                f"it ends after {self.time_s:.1f} s, {self.missing_at_end_s:.1f} s short of the"
                " length in its header"
            )
        elif self.stopped_by:
            parts.append(f"it cannot be read after {self.time_s:.1f} s ({self.stopped_by})")
        return "; ".join(parts)
