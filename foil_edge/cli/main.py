"""The `foil-edge` command."""

import os
from importlib import import_module
from typing import Any

import click

from foil_edge.console import printable
from foil_edge.errors import FoilError

# Each is a module of this package that defines `command`.
COMMANDS = (
    "pull", "listen", "teach", "undo", "classes", "train", "import_", "distill", "study", "export",
    "classify", "scan", "evaluate", "record", "devices", "service", "bench", "simulate", "info",
    "report",
)  # fmt: skip

EXTRA_OF_MODULE = {
    "onnxruntime": "onnx",
    "tflite_micro": "micro",
    **dict.fromkeys(("jinja2", "matplotlib", "onnx", "safetensors", "torch"), "train"),
}


class Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return [module.rstrip("_") for module in COMMANDS]

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        module = dict(zip(self.list_commands(ctx), COMMANDS, strict=True)).get(cmd_name)
        return import_module(f"foil_edge.cli.{module}").command if module else None

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except ModuleNotFoundError as error:
            extra = EXTRA_OF_MODULE.get((error.name or "").partition(".")[0])
            if extra is None:
                raise
            raise click.ClickException(
                f"This needs {error.name}. In the foil-edge folder, run: pip install '.[{extra}]'"
            ) from None
        except BrokenPipeError:
            raise  # click ends quietly on this one
        except (FoilError, OSError) as error:
            raise click.ClickException(printable(str(error), keep="\n")) from None
        except click.UsageError as error:  # it may quote an argument, which may be a file's name
            message = printable(error.format_message(), keep="\n")
            raise click.UsageError(message, error.ctx) from None


@click.group(cls=Commands, context_settings={"show_default": True})
@click.version_option(package_name="foil-edge")
def main() -> None:
    """Put a sound classifier on a small device, and keep teaching it."""
    # NumPy's BLAS has nothing heavy to do here, and its idle threads spin.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    # With OpenMP's long default spin, training is ten times slower when a core is also in use.
    os.environ.setdefault("GOMP_SPINCOUNT", "5000")
