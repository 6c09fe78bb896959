"""The names of AudioSet's classes, by Google, under CC BY 4.0."""

from pathlib import Path

AUDIOSET_THRESHOLD = 0.2  # the probability at which a base's own class raises an event

# These raise events by default. "Dog" would also fire on snoring, and "Siren" on music.
HOUSEHOLD_ALERTS = (
    "Smoke detector, smoke alarm",
    "Fire alarm",
    "Glass",
    "Doorbell",
    "Knock",
    "Baby cry, infant cry",
    "Screaming",
    "Bark",
)


def audioset_classes() -> list[str]:
    """In the order of a pretrained network's outputs."""
    return Path(__file__).with_name("audioset_classes.txt").read_text("utf-8").splitlines()
