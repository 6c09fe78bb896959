"""A simulation's timeline, as a picture."""

from pathlib import Path

from matplotlib import rc_context
from matplotlib.figure import Figure

from foil_edge.appliance.backlog import CAPACITY_S
from foil_edge.console import printable
from foil_edge.errors import FoilError
from foil_edge_firmware_sim.device import Trace
from foil_edge_firmware_sim.outcome import Outcome

SUFFIXES = (".png", ".svg", ".pdf")


def check_suffix(path: Path) -> None:
    if path.suffix.lower() not in SUFFIXES:
        raise FoilError(f"{path}: a plot's name must end in one of {', '.join(SUFFIXES)}.")


@rc_context({"text.parse_math": False})  # a class may have dollar signs in its name
def draw(outcome: Outcome, trace: Trace, title: str, path: Path) -> None:
    figure = Figure((10, 6), layout="constrained")
    figure.suptitle(printable(title), wrap=True)
    delays, buffer, events = figure.subplots(3, sharex=True, height_ratios=(3, 3, 2))

    captured_s, delay_s, _ = zip(*trace.hops, strict=True)
    delays.plot(captured_s, delay_s, ".", label="a hop")
    delays.axhline(outcome.hop_s, color="black", linestyle=":", label="deadline")
    delays.set(ylabel="Delay to scores (s)", ylim=(0, None))

    buffer.step(*zip(*trace.buffer, strict=True), where="post", label="as a block arrives")
    buffer.axhline(CAPACITY_S, color="black", linestyle=":", label="capacity")
    if trace.gaps:
        spans = [(gap.time, gap.lost_s) for gap in trace.gaps]
        buffer.broken_barh(spans, (0, CAPACITY_S), color="tab:red", alpha=0.2, label="lost audio")
    buffer.set(ylabel="Audio waiting (s)", ylim=(0, None))

    for reported_s, event in trace.events:
        events.plot((event.start, reported_s), (0, 0), "-|", color="tab:green")
        events.text(event.start, 0.1, printable(event.label), rotation=90, clip_on=True)
    events.set(ylabel="Events, from\nstart to report", ylim=(-0.1, 1), yticks=[], xlabel="Time (s)")

    for axes in (delays, buffer):
        axes.legend(loc="upper left", bbox_to_anchor=(1, 1))
    figure.savefig(path)
