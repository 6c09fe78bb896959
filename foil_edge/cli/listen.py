"""`foil-edge listen`."""

import os
import sys
from pathlib import Path
from typing import Any

import click

from foil_edge.cli import folders, options, source_options


@click.command("listen", cls=source_options.SourceCommand)
@options.model
@source_options.source
@click.option("--config", type=options.EXISTING_FILE, help="A TOML file of rules for events.")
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
    config: Path | None,
    scores: bool,
    view: bool | None,
    save_clips: Path | None,
    clips_mb: float,
    mqtt: str | None,
    mqtt_name: str | None,
    mqtt_password_file: Path | None,
    mqtt_ca: Path | None,
    backend: str | None,
    threads: int,
    as_json: bool,
    **source_fields: Any,
) -> None:
    """Report the sounds in a microphone, a stream or a file."""
    import socket
    from contextlib import ExitStack, closing

    from foil_edge.appliance.lines import JsonLines, TextLines
    from foil_edge.appliance.loop import Output, listen
    from foil_edge.appliance.messages import Status
    from foil_edge.appliance.replacement import ModelWatch
    from foil_edge.appliance.saver import ClipSaver
    from foil_edge.appliance.sources import Source
    from foil_edge.appliance.stopping import until_signalled
    from foil_edge.appliance.systemd import Notifier
    from foil_edge.runtime.listener import Listener
    from foil_edge.runtime.model import Model
    from foil_edge.runtime.rules import Rules, read_rules

    if view and as_json:
        raise click.UsageError("Give --view or --json, not both.")
    if not mqtt and (mqtt_name or mqtt_password_file or mqtt_ca):
        raise click.UsageError("The --mqtt-... options need --mqtt.")
    if not clips_mb > 0:
        raise click.UsageError("--clips-mb must be a number.")
    source = Source(**source_fields)
    if view is None:
        view = source.live and sys.stdout.isatty() and not (as_json or scores)
    rules = read_rules(config) if config else Rules()

    def load(folder: Path, start_s: float) -> Listener:
        return Listener(Model(folder, backend, threads), rules, scores, start_s)

    # The user's own folder is watched even while it is absent and a fallback stands in for it.
    watch = ModelWatch(model or options.DEFAULT_MODEL, load)
    listener = load(folders.model_folder(model), 0.0)
    with ExitStack() as stack:
        outputs: list[Output] = []

        def add(output: Output) -> None:
            outputs.append(stack.enter_context(closing(output)))

        def on_stall(status: Status) -> None:
            for output in outputs:
                output.send(status)

        if save_clips:
            add(ClipSaver(save_clips, round(clips_mb * 1e6)))
        if mqtt:
            from foil_edge.appliance.mqtt import Mqtt

            add(Mqtt(mqtt, mqtt_name or socket.gethostname(), mqtt_password_file, mqtt_ca))
        if address := os.environ.get("NOTIFY_SOCKET"):
            add(Notifier(address))
        if view:
            from foil_edge.appliance.view import LiveView

            add(LiveView())
        else:
            add(JsonLines() if as_json else TextLines())
        items = stack.enter_context(closing(until_signalled(source.items(on_stall))))
        listen(items, listener, outputs, watch.replacement)
