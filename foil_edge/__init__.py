"""Put a sound classifier on a small device, and keep teaching it. See docs/python.md."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from foil_edge.errors import FoilError
    from foil_edge.runtime.embeddings import embeddings
    from foil_edge.runtime.listener import Listener
    from foil_edge.runtime.messages import Event, EventEnd, Scores
    from foil_edge.runtime.model import Model
    from foil_edge.runtime.rules import ClassRule, Rules, read_rules
    from foil_edge.scanning.recording import ScanEvent
    from foil_edge.scanning.scanner import scan
    from foil_edge.starter import STARTER_MODEL
    from foil_edge.teaching import teach

__all__ = [
    "STARTER_MODEL", "ClassRule", "Event", "EventEnd", "FoilError", "Listener", "Model", "Rules",
    "ScanEvent", "Scores", "embeddings", "read_rules", "scan", "teach",
]  # fmt: skip

_HOMES = (
    "errors",
    "starter",
    "runtime.messages",
    "runtime.rules",
    "runtime.model",
    "runtime.listener",
    "runtime.embeddings",
    "scanning.scanner",
    "teaching",
)


def __getattr__(name: str) -> Any:
    """Imported on first use: `--help` and the capture process must not wait for NumPy."""
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    modules = (import_module(f"{__name__}.{home}") for home in _HOMES)
    return next(getattr(module, name) for module in modules if hasattr(module, name))
