"""The names of AudioSet's classes, by Google, under CC BY 4.0."""

from pathlib import Path

# These raise events by default. Each is the most specific class of its kind that is well learned.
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
