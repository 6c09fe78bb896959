"""What the commands that take a source of audio share."""

from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

if TYPE_CHECKING:
    from foil_edge.appliance.sources import Source

_ORDER = "foil_edge.source_order"


class _WholeText(click.types.StringParamType):
    def split_envvar_value(self, rv: str) -> list[str]:
        return [rv]  # a file's name or a password may hold spaces


_OPTIONS = (
    click.option(
        "--device",
        metavar="NAME",
        multiple=True,
        help="Part of a microphone's name, or its number.  [default: the system's]",
    ),
    click.option(
        "--input",
        metavar="FILE|URL|-",
        type=_WholeText(),
        multiple=True,
        envvar="FOIL_INPUT",
        show_envvar=True,
        help="A file, an RTSP or HTTP stream, or standard input, in place of a microphone.",
    ),
    click.option(
        "--channel",
        type=click.IntRange(1, 64),
        metavar="N",
        multiple=True,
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


def typed_sources(ctx: click.Context) -> list[tuple[str, str]]:
    """Each `device` and `input` of the command line with its value, in the order given."""
    values = {kind: iter(ctx.params[kind]) for kind in ("device", "input")}
    return [(kind, next(values[kind])) for kind in ctx.meta[_ORDER] if kind in values]


def given_sources(ctx: click.Context) -> list[tuple[str | None, "Source"]]:
    """The sources that the options describe, with their names. There is at least one."""
    from foil_edge.appliance.sources import Source

    params = ctx.params
    places: list[dict[str, Any]] = [{kind: value} for kind, value in typed_sources(ctx)]
    if "input" not in ctx.meta[_ORDER]:
        places += [{"input": value} for value in params["input"]]  # from the variable
    places = places or [{}]
    count, channels = len(places), params["channel"] or (None,)
    names = params.get("name") or (None,) * count
    if len(channels) not in (1, count):
        ctx.fail("Give --channel once for all the sources, or once for each.")
    if len(names) != count:
        ctx.fail("Give --name once for each source, in their order.")
    common = {key: params[key] for key in ("input_cert", "rate", "channels", "sample_format")}
    return [
        (name, Source(**place, channel=channel, **common))
        for name, place, channel in zip(names, places, channels * count, strict=False)
    ]


class SourceCommand(click.Command):
    """Never quotes a stray argument, and gives a refused password its own exit status."""

    allow_extra_args = True

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        # Click gathers each option's values, and only its parser knows their order among others.
        ctx.meta[_ORDER] = [param.name for param in self.make_parser(ctx).parse_args(args[:])[2]]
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
