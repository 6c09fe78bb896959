"""`foil-edge service`."""

from collections.abc import Iterator

import click

from foil_edge.cli import listen


def _was_typed(given: click.Context, name: str) -> bool:
    return given.get_parameter_source(name) == click.core.ParameterSource.COMMANDLINE


def _arguments(given: click.Context) -> Iterator[str]:
    """The options as they were parsed. Of a repeated one, only the last was checked for secrets."""
    options = {option.name: option for option in given.command.params}
    for name, value in given.params.items():
        if not _was_typed(given, name):
            continue
        option = options[name]
        if isinstance(value, bool):
            yield (option.opts if value else option.secondary_opts)[0]
        else:
            yield from (option.opts[0], str(value))


@click.command("service", context_settings={"ignore_unknown_options": True})
@click.argument("arguments", metavar="[OPTIONS OF LISTEN]", nargs=-1, type=click.UNPROCESSED)
def command(arguments: tuple[str, ...]) -> None:
    """Print a systemd unit that keeps `listen` running."""
    from contextlib import suppress
    from dataclasses import fields

    from foil_edge.appliance.mqtt import parse_broker
    from foil_edge.appliance.sources import Source
    from foil_edge.appliance.systemd import SECRETS_FILE, unit
    from foil_edge.audio.microphone import default_sound_server, microphones
    from foil_edge.errors import FoilError

    given = listen.command.make_context("foil-edge listen", list(arguments))
    source = Source(**{field.name: given.params[field.name] for field in fields(Source)})
    if not source.live:
        raise FoilError("A service listens to a microphone or a stream, which has no end.")
    if source.url and _was_typed(given, "input") and not source.url.is_public:
        raise FoilError(
            "Every user can read a unit file, and this URL may hold a secret. Leave out --input,"
            f" and put FOIL_INPUT=URL in {SECRETS_FILE}."
        )
    if given.params["mqtt"]:
        parse_broker(given.params["mqtt"])
    sound_server = None
    if not source.device and not source.url:
        with suppress(FoilError):  # a stream that SECRETS_FILE names needs no PortAudio
            sound_server = default_sound_server(microphones())
    click.echo(unit(list(_arguments(given)), sound_server), nl=False)
