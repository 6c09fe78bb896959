from pathlib import Path

import click

from foil_edge.cli import data_options, folders, options
from foil_edge.console import say


@click.command("evaluate")
@click.argument("data", type=options.EXISTING)
@options.run_or_model
@click.option("--domain", help="Score this domain alone.")
@data_options.labels
@click.option(
    "--events",
    type=options.EXISTING_FILE,
    help="Score the events in DATA, a recording or a folder of them, against this table.",
)
@click.option(
    "--config", type=options.EXISTING_FILE, help="With --events: event rules, as for listen."
)
@options.as_json
def command(
    data: Path,
    run: Path | None,
    model: Path | None,
    backend: str | None,
    threads: int,
    domain: str | None,
    labels: Path | None,
    complete: bool,
    test_fold: str | None,
    events: Path | None,
    config: Path | None,
    as_json: bool,
) -> None:
    """Measure accuracy on DATA's test clips, or the events found in a recording."""
    if events:
        if run:
            raise click.UsageError("--events scores what listen would report, so it takes a model.")
        if labels or test_fold:
            raise click.UsageError("--labels and --test-fold are for clips, not for --events.")
        return _events(data, events, config, folders.model_folder(model), backend, threads, as_json)
    from foil_edge.data.layouts import read_dataset
    from foil_edge.runtime.evaluation import evaluate

    if (
        not (run or model or backend or options.DEFAULT_MODEL.exists())
        and options.DEFAULT_RUN.exists()
    ):
        run = options.DEFAULT_RUN
        say(f"There is no {options.DEFAULT_MODEL} here, so this scores {run}.")
    dataset = read_dataset(data, domain, labels=labels, complete=complete, test_fold=test_fold)
    result = evaluate(folders.scorer(run, model, backend, threads), dataset)
    if as_json:
        return options.print_json(result)
    rows = [*result.domains.items(), ("mean", result.mean)]
    options.print_table(
        ["domain", "micro %", "macro %"],
        [(name, f"{each['micro']:.1f}", f"{each['macro']:.1f}") for name, each in rows],
    )
    if result.background_clips:
        click.echo(
            f"Rejected {result.background_rejected} of {result.background_clips} background clips."
        )
    if result.sounds_rejected:
        click.echo(
            f"`classify` would call {result.sounds_rejected} of the classes' clips background."
        )


def _events(
    recording: Path,
    table: Path,
    config: Path | None,
    model: Path,
    backend: str | None,
    threads: int,
    as_json: bool,
) -> None:
    from dataclasses import asdict

    from foil_edge.runtime.event_evaluation import score_recording
    from foil_edge.runtime.model import Model
    from foil_edge.runtime.rules import read_rules

    rules = read_rules(config) if config else None
    result = score_recording(Model(model, backend, threads), recording, table, rules)
    score = result.score
    if as_json:
        return options.print_json(asdict(score) | {"curve": result.curve})
    options.print_table(
        ["class", "sounds", "found %", "delay s", "wrong label", "repeats", "false / h", "false s"],
        [
            (
                name,
                str(each.sounds),
                options.figure(each.recall),
                options.figure(each.median_delay_s, 2),
                str(each.wrong_label),
                str(each.repeats),
                options.figure(each.false_events_per_hour),
                options.figure(each.false_time_s),
            )
            for name, each in (*score.classes.items(), ("all", score))
        ],
    )
    click.echo()
    options.print_table(
        ["sensitivity", "found %", "wrong label", "false / h"],
        [
            (
                f"{point.sensitivity:g}",
                options.figure(point.recall),
                str(point.wrong_label),
                options.figure(point.false_events_per_hour),
            )
            for point in result.curve
        ],
    )
