"""A preset sets sizes and a recipe sets the method. The user's file and flags go on top."""

from pathlib import Path
from typing import Annotated, Any, Literal

import msgspec
from msgspec import Meta, Struct

from foil_edge.config import read_toml
from foil_edge.errors import FoilError
from foil_edge.runtime.timing import DEFAULT_WINDOW_S, check_window
from foil_edge.training.data.augment import Strength
from foil_edge.training.models.backbone import Dimensions
from foil_edge.training.models.registry import build

Count = Annotated[int, Meta(ge=1, le=10_000_000)]
Rate = Annotated[float, Meta(gt=0, le=1)]


class Sizes(Struct, frozen=True, forbid_unknown_fields=True, kw_only=True):
    width: Annotated[int, Meta(ge=1, le=128)]
    crop_frames: Annotated[int, Meta(ge=64, le=3201)]  # at most a window
    batch: Annotated[int, Meta(ge=4, le=4096)]
    epochs: Count  # over the new domain, within the two bounds on steps
    least_steps: Count
    most_steps: Count
    learning_rate: Rate
    dropout: Annotated[float, Meta(ge=0, lt=1)]
    replay_examples: Count  # a domain
    replay_steps: Count
    rows: Count  # embeddings stored of a domain
    mlp_hidden: Annotated[int, Meta(ge=1, le=65_536)]
    mlp_epochs: Count
    classifier_epochs: Count


PRESETS = {
    "tiny": Sizes(
        width=4, crop_frames=64, batch=16, epochs=10, least_steps=300, most_steps=400,
        learning_rate=1e-2, dropout=0, replay_examples=24, replay_steps=20, rows=120,
        mlp_hidden=128, mlp_epochs=20, classifier_epochs=50,
    ),
    "small": Sizes(
        width=8, crop_frames=128, batch=32, epochs=70, least_steps=600, most_steps=10_000,
        learning_rate=3e-3, dropout=0, replay_examples=100, replay_steps=50, rows=600,
        mlp_hidden=512, mlp_epochs=50, classifier_epochs=40,
    ),
    "paper": Sizes(
        width=64, crop_frames=401, batch=32, epochs=100, least_steps=1000, most_steps=100_000,
        learning_rate=1e-3, dropout=0.2, replay_examples=500, replay_steps=150, rows=10_000,
        mlp_hidden=4096, mlp_epochs=50, classifier_epochs=200,
    ),
}  # fmt: skip


class Method(Struct, frozen=True, forbid_unknown_fields=True):
    """One system. The defaults are FoIL as published."""

    replay: Literal["none", "class", "sketch"] = "class"
    auxiliary: Literal["none", "crnn", "fdy"] = "crnn"
    features: Literal["none", "mlp", "mean"] = "mlp"
    frozen: bool = False  # no domain after the first adds an expert


SYSTEMS = {
    "sketch": Method(replay="sketch"),
    "frozen": Method("none", "none", "none", frozen=True),
    "foil": Method(),
    "foil-fdy": Method(auxiliary="fdy"),
    "foil-finetune": Method(auxiliary="none"),
    "foil-noreplay": Method(replay="none"),
    "none": Method(replay="none", features="none"),
    "r": Method(features="none"),
    "m": Method(replay="none"),
    "rm": Method(),
    "rf": Method(features="mean"),
}
ENSEMBLE = ("foil", "foil-fdy", "foil-finetune", "foil-noreplay")
RECIPES = {name: (name,) for name in SYSTEMS} | {"ensemble": ENSEMBLE}
DEFAULT_PRESET, DEFAULT_RECIPE = "small", "sketch"
FROZEN_RECIPE = "frozen"


class Settings(Struct, frozen=True, kw_only=True):
    preset: str
    recipe: str
    window_s: float
    seed: int
    augmentation: Strength
    sizes: Sizes
    systems: dict[str, Method]

    def steps(self, windows: float) -> int:
        """How long a network trains from scratch on that many windows of sound."""
        sizes = self.sizes
        wanted = max(round(sizes.epochs * windows / sizes.batch), sizes.least_steps)
        return min(wanted, sizes.most_steps)


class Choices(Struct, frozen=True, forbid_unknown_fields=True):
    """What the user has set, in the form of the TOML file."""

    preset: str | None = None
    recipe: str | None = None
    window: float | None = None
    seed: Annotated[int, Meta(ge=0, lt=2**32)] | None = None
    augmentation: Strength | None = None
    sizes: dict[str, Any] = {}
    method: dict[str, Any] = {}

    @property
    def has_method(self) -> bool:
        """Whether the user has said anything of how networks are trained."""
        return bool(self.preset or self.recipe or self.sizes or self.method or self.augmentation)


def read_choices(path: Path | None, **flags: Any) -> Choices:
    given = {name: value for name, value in flags.items() if value is not None}
    return msgspec.structs.replace(read_toml(path, Choices) if path else Choices(), **given)


def _known(kind: str, name: str, names: dict[str, Any]) -> str:
    if name.strip().lower() not in names:
        raise FoilError(f"There is no {kind} {name!r}. There are: {', '.join(names)}.")
    return name.strip().lower()


def _overlaid(base: Any, changes: dict[str, Any], table: str) -> Any:
    try:
        return msgspec.convert(msgspec.structs.asdict(base) | changes, type(base))
    except msgspec.ValidationError as error:
        raise FoilError(f"In the settings' [{table}]: {error}") from None


def resolve(choices: Choices, earlier: Settings | None = None) -> Settings:
    """What the user has not set stays as in `earlier`, or else takes its default."""
    preset, recipe = (
        (earlier.preset, earlier.recipe) if earlier else (DEFAULT_PRESET, DEFAULT_RECIPE)
    )
    preset = _known("preset", choices.preset or preset, PRESETS)
    recipe = _known("recipe", choices.recipe or recipe, RECIPES)
    sizes = earlier.sizes if earlier and earlier.preset == preset else PRESETS[preset]
    if earlier and earlier.recipe == recipe:
        systems, augmentation = earlier.systems, earlier.augmentation
    else:
        systems = {name: SYSTEMS[name] for name in RECIPES[recipe]}
        augmentation = "strong" if recipe in (DEFAULT_RECIPE, FROZEN_RECIPE) else "light"
    window_s = earlier.window_s if earlier else DEFAULT_WINDOW_S
    if choices.window is not None:
        check_window(window_s := choices.window, build(Dimensions("cnn14", 1, 1)).stride_s)
    return Settings(
        preset=preset,
        recipe=recipe,
        window_s=window_s,
        seed=choices.seed if choices.seed is not None else earlier.seed if earlier else 0,
        augmentation=choices.augmentation or augmentation,
        sizes=_overlaid(sizes, choices.sizes, "sizes"),
        systems={
            name: _overlaid(method, choices.method, "method") for name, method in systems.items()
        },
    )
