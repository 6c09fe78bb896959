"""`foil-edge service`."""

from collections.abc import Iterator

import click

from foil_edge.cli import listen, source_options


def _was_typed(given: click.Context, name: str) -> bool:
    return given.get_parameter_source(name) == click.core.ParameterSource.COMMANDLINE


def _arguments(given: click.Context) -> Iterator[str]:
    """The options as they were parsed, so none that was overridden before it was checked."""
    for kind, value in source_options.typed_sources(given):
        yield from (f"--{kind}", value)
    options = {option.name: option for option in given.command.params}
    for name, value in given.params.items():
        if name in ("device", "input") or not _was_typed(given, name):
            continue
        option = options[name]
        if isinstance(value, bool):
            yield (option.opts if value else option.secondary_opts)[0]
        else:
            for each in value if option.multiple else [value]:
                yield from (option.opts[0], str(each))


@click.command("service", context_settings={"ignore_unknown_options": True})
@click.argument("arguments", metavar="[OPTIONS OF LISTEN]", nargs=-1, type=click.UNPROCESSED)
def command(arguments: tuple[str, ...]) -> None:
    """Print a systemd unit that keeps `listen` running."""
    from contextlib import suppress

    from foil_edge.appliance.mqtt import parse_broker
    from foil_edge.appliance.systemd import SECRETS_FILE, unit
    from foil_edge.appliance.webhook import parse_webhook
    from foil_edge.audio.microphone import default_sound_server, microphones
    from foil_edge.audio.urls import parse_url
    from foil_edge.errors import FoilError

    given = listen.command.make_context("foil-edge listen", list(arguments))
    sources = [station.source for station in listen.checked_stations(given)]
    if not all(source.live for source in sources):
        raise FoilError("A service listens to a microphone or a stream, which has no end.")
    for name, variable in ("input", "FOIL_INPUT"), ("webhook", "FOIL_WEBHOOK"):
        if not _was_typed(given, name):
            continue
        value = given.params[name]
        urls = map(parse_url, value) if name == "input" else [parse_webhook(value)]
        if not all(url.is_public for url in urls):
            raise FoilError(
                "Every user can read a unit file, and this URL may hold a secret. Leave out"
                f" --{name}, and put {variable}=URL in {SECRETS_FILE}."
            )
    if given.params["mqtt"]:
        parse_broker(given.params["mqtt"])
    sound_server = None
    if any(not source.device and not source.url for source in sources):
        with suppress(FoilError):  # a stream that SECRETS_FILE names needs no PortAudio
            sound_server = default_sound_server(microphones())
    click.echo(unit(list(_arguments(given)), sound_server), nl=False)
