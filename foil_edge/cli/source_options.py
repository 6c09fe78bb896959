"""What the commands that take a source of audio share."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

_OPTIONS = (
    click.option(
        "--device",
        metavar="NAME",
        help="Part of a microphone's name, or its number.  [default: the system's]",
    ),
    click.option(
        "--input",
        metavar="FILE|URL|-",
        envvar="FOIL_INPUT",
        show_envvar=True,
        help="A file, an RTSP or HTTP stream, or standard input, in place of a microphone.",
    ),
    click.option(
        "--channel",
        type=click.IntRange(1, 64),
        metavar="N",
        help="Use only this channel. The first is 1.  [default: a mix]",
    ),
    click.option(
        "--input-cert",
        type=click.Path(exists=True, dir_okay=False, path_type=Path),
        help="The one TLS certificate to trust for the stream.  [default: the system's]",
    ),
    click.option("--rate", type=click.IntRange(1), metavar="HZ", help="The input is raw PCM."),
    click.option("--channels", type=click.IntRange(1, 64), help="Of raw PCM.  [default: 1]"),
    click.option(
        "--sample-format",
        type=click.Choice(["s16le", "s24le", "s24_32le", "s32le", "f32le"]),
        help="Of raw PCM.  [default: s16le]",
    ),
)


def source(function: Callable[..., Any]) -> Callable[..., Any]:
    """Add an option for each field of a `Source`."""
    for option in reversed(_OPTIONS):
        function = option(function)
    return function


class SourceCommand(click.Command):
    """Never quotes a stray argument, and gives a refused password its own exit status."""

    allow_extra_args = True

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        if super().parse_args(ctx, args) and not ctx.resilient_parsing:
            ctx.fail("There is an extra argument. Give a file or a URL with --input, in quotes.")
        return []

    def invoke(self, ctx: click.Context) -> Any:
        from foil_edge.appliance.systemd import LOGIN_REFUSED_STATUS
        from foil_edge.audio.capture import LoginRefused

        try:
            return super().invoke(ctx)
        except LoginRefused as error:
            click.ClickException(str(error)).show()
            ctx.exit(LOGIN_REFUSED_STATUS)
