"""`foil-edge listen`."""

import math
import os
import sys
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from foil_edge.cli import folders, options, source_options

if TYPE_CHECKING:
    from foil_edge.appliance.stations import Station

# Options that mean nothing without another.
_NEEDS = {
    "mqtt": ("mqtt_name", "mqtt_password_file", "mqtt_ca"),
    "webhook": ("webhook_cooldown",),
    "web": ("web_data", "web_host"),
    "save_clips": ("no_speech_clips",),
}


def checked_stations(ctx: click.Context) -> list["Station"]:
    """What `listen` would listen to, if its options make sense."""
    from foil_edge.appliance.stations import stations

    params = ctx.params
    if params["view"] and params["as_json"]:
        ctx.fail("Give --view or --json, not both.")
    for name in "clips_mb", "loud_db", "webhook_cooldown":
        if math.isnan(params[name] or 0):
            ctx.fail(f"--{name.replace('_', '-')} must be a number.")
    if params["web"]:
        from foil_edge.web.address import parse_address

        parse_address(params["web"])
    found = stations(source_options.given_sources(ctx), params["config"], params["loud_db"])
    if params["view"] and len(found) > 1:
        ctx.fail("--view shows one source. To see several, give --web PORT.")
    return found


def _check_needs(ctx: click.Context) -> None:
    """Not for `service`, whose unit may get the missing option from a variable."""
    for needed, names in _NEEDS.items():
        if not ctx.params[needed] and any(map(options.was_given, names)):
            given = ", ".join(f"--{name}" for name in names)
            ctx.fail(f"These options need --{needed}: {given}.".replace("_", "-"))


@click.command("listen", cls=source_options.SourceCommand)
@options.model
@source_options.source
@click.option("--name", multiple=True, help="A source's name. Give one for each, in their order.")
@click.option("--config", type=options.EXISTING_FILE, help="A TOML file of rules and sources.")
@click.option(
    "--loud-db",
    type=click.FloatRange(-100, 0),
    help="Raise an event for a sound of this many dBFS that has no class.",
)
@click.option("--web", metavar="[HOST:]PORT", help="Serve the page. With no HOST, on loopback.")
@click.option(
    "--web-data",
    type=options.FOLDER,
    default=Path("foil-web"),
    help="Where the page keeps its events, sensitivities and token.",
)
@click.option(
    "--web-host",
    metavar="NAME",
    multiple=True,
    help="Another name under which the page is reached, such as a proxy's.",
)
@click.option("--scores", is_flag=True, help="Also print the scores of every hop.")
@click.option(
    "--view/--no-view",
    default=None,
    help="Show the live view.  [default: on a terminal, for a microphone or a stream]",
)
@click.option("--save-clips", type=options.FOLDER, help="Keep each event's audio in class folders.")
@click.option(
    "--clips-mb",
    type=click.FloatRange(0, 1e9, min_open=True),
    default=200,
    help="Beyond this many megabytes of saved clips, the oldest are deleted.",
)
@click.option("--no-speech-clips", is_flag=True, help="Save no clip in which there is speech.")
@click.option(
    "--webhook",
    metavar="URL",
    envvar="FOIL_WEBHOOK",
    show_envvar=True,
    help="POST each event there, as JSON.",
)
@click.option(
    "--webhook-cooldown",
    type=click.FloatRange(0, 86_400),
    default=60,
    help="Seconds before the same class and source are posted again.",
)
@click.option("--mqtt", metavar="URL", help="Report to the broker mqtt[s]://[USER@]HOST[:PORT].")
@click.option("--mqtt-name", metavar="NAME", help="This device's name.  [default: the host name]")
@click.option(
    "--mqtt-password-file",
    type=options.EXISTING_FILE,
    help="Holds the password.  [default: the variable FOIL_MQTT_PASSWORD]",
)
@click.option(
    "--mqtt-ca",
    type=options.EXISTING_FILE,
    help="The certificate that signed the broker's.  [default: the system's]",
)
@options.backend
@options.threads
@options.as_json
def command(
    model: Path | None,
    web: str | None,
    web_data: Path,
    web_host: tuple[str, ...],
    scores: bool,
    view: bool | None,
    save_clips: Path | None,
    clips_mb: float,
    no_speech_clips: bool,
    webhook: str | None,
    webhook_cooldown: float,
    mqtt: str | None,
    mqtt_name: str | None,
    mqtt_password_file: Path | None,
    mqtt_ca: Path | None,
    backend: str | None,
    threads: int,
    as_json: bool,
    **_: Any,
) -> None:
    """Report the sounds in microphones, streams or files. Repeat --device or --input for more."""
    import socket
    from contextlib import ExitStack, closing
    from functools import partial

    from foil_edge.appliance.lines import JsonLines, TextLines
    from foil_edge.appliance.listeners import Listeners
    from foil_edge.appliance.loop import Loop, Output
    from foil_edge.appliance.saver import ClipSaver
    from foil_edge.appliance.several import run
    from foil_edge.appliance.speech import SpeechFreeSaver, SpeechLog
    from foil_edge.appliance.systemd import Notifier
    from foil_edge.runtime.model import Model

    ctx = click.get_current_context()
    _check_needs(ctx)
    stations = checked_stations(ctx)
    names, several = [station.name for station in stations], len(stations) > 1
    if view is None:
        plain = as_json or scores or several
        view = stations[0].source.live and sys.stdout.isatty() and not plain
    speech = {name: SpeechLog() for name in names if no_speech_clips}
    open_model = partial(Model, backend=backend, threads=threads)
    # The user's own folder is watched even while it is absent and a fallback stands in for it.
    watched = model or options.DEFAULT_MODEL
    listeners = Listeners(stations, open_model, watched, scores, speech)
    with ExitStack() as stack:
        outputs: dict[str, list[Output]] = {name: [] for name in names}

        def add(make: Callable[[str], Output]) -> None:
            for name in names:
                outputs[name].append(stack.enter_context(closing(make(name))))

        cap_bytes = round(clips_mb * 1e6)
        if save_clips and no_speech_clips:
            add(lambda name: SpeechFreeSaver(save_clips, cap_bytes, name, speech[name]))
        elif save_clips:
            add(lambda name: ClipSaver(save_clips, cap_bytes, name))
        if web:
            from foil_edge.web.api import Api
            from foil_edge.web.server import Server

            api = Api(web_data, names, watched, listeners.set_sensitivities)
            stack.enter_context(closing(api))
            add(api.monitors.__getitem__)
        listeners.load(folders.model_folder(model))
        if web:
            Server(web, web_host, web_data, api)
        if mqtt:
            from foil_edge.appliance.mqtt import Mqtt, MqttOutput

            device = mqtt_name or socket.gethostname()
            broker = Mqtt(mqtt, device, mqtt_password_file, mqtt_ca, names)
            add(partial(MqttOutput, stack.enter_context(closing(broker))))
        if webhook:
            from foil_edge.appliance.webhook import Webhook, WebhookOutput

            hook = stack.enter_context(closing(Webhook(webhook)))
            add(lambda name: WebhookOutput(hook, name, several, webhook_cooldown))
        if address := os.environ.get("NOTIFY_SOCKET"):
            add(lambda name: Notifier(address, name if several else None))
        if view:
            from foil_edge.appliance.view import LiveView

            add(lambda name: LiveView())
        elif as_json:
            add(lambda name: JsonLines(name, several))
        else:
            add(lambda name: TextLines(name if several else None))
        loops = [
            Loop(listeners.take(name), outputs[name], partial(listeners.replacement, name))
            for name in names
        ]
        run([(station.source, loop) for station, loop in zip(stations, loops, strict=True)])
