"""Teaching a model on the device, with no torch. See docs/teaching.md."""

from foil_edge.teaching.learning import Outcome, teach

__all__ = ["Outcome", "teach"]
