"""The names of AudioSet's classes, by Google, under CC BY 4.0."""

from pathlib import Path

AUDIOSET_THRESHOLD = 0.3  # the probability at which a base's own class raises an event

# These raise events by default.
HOUSEHOLD_ALERTS = (
    "Smoke detector, smoke alarm",
    "Fire alarm",
    "Siren",
    "Shatter",
    "Doorbell",
    "Knock",
    "Baby cry, infant cry",
    "Screaming",
    "Dog",
)


def audioset_classes() -> list[str]:
    """In the order of a pretrained network's outputs."""
    return Path(__file__).with_name("audioset_classes.txt").read_text("utf-8").splitlines()
