"""Adding one domain to a run."""

from dataclasses import replace
from pathlib import Path

from foil_edge.training.data.mel_cache import BACKGROUND_LABEL
from foil_edge.training.deciding import Lesson, decide
from foil_edge.training.experts import Workshop
from foil_edge.training.models.backbone import Kind
from foil_edge.training.replay.schedule import recall_all
from foil_edge.training.run import Member, Run, System
from foil_edge.training.distributed import from_first


def _add_expert(run: Run, lesson: Lesson, known: int, progress: Path | None) -> None:
    """Train each system's networks. A name stands for how one is made, so each is made once."""
    number = len({member.expert for member in run.members.values()}) + 1
    taught = lesson.bank.subset(lesson.taught)
    workshop = Workshop(run.settings, taught, len(run.classes), progress)
    for name, method in run.settings.systems.items():
        lead = "E1-cnn14" if number == 1 else f"E{number}-tuned-{method.replay}"
        if lead not in run.members:
            if number == 1:
                network = workshop.from_scratch(lead, "cnn14")
            else:
                earlier = run.lead(name, run.domains[-1].name)
                replay = lesson.replay[method.replay] if method.replay != "none" else []
                network = workshop.fine_tuned(lead, earlier, known, replay)
            run.members[lead] = Member(lesson.name, network)
        lesson.networks[name] = [lead]
        if number > 1 and method.auxiliary != "none":
            kind: Kind = method.auxiliary if number == 2 else "cnn14"
            auxiliary = f"E{number}-{kind}"
            if auxiliary not in run.members:
                run.members[auxiliary] = Member(lesson.name, workshop.from_scratch(auxiliary, kind))
            lesson.networks[name].append(auxiliary)


def learn_domain(run: Run, lesson: Lesson, classes: list[str], progress: Path | None = None) -> Run:
    """The run with one more domain. `classes` are those of the run, and then any new ones."""
    known = len(run.classes)
    systems = {
        name: run.systems.get(name) or (run.first_system if run.systems else System())
        for name in run.settings.systems
    }
    # Copied, so that the caller's run stays as it is whatever happens here.
    run = replace(
        run,
        members=dict(run.members),
        systems={
            name: System(dict(s.leads), list(s.stages), s.rows) for name, s in systems.items()
        },
        sketches=dict(run.sketches),
    )
    has_sounds = bool((lesson.bank.labels != BACKGROUND_LABEL).any())
    for name, method in run.settings.systems.items():
        # A lone network has no rows, so replay supplies them whatever the method.
        needed = has_sounds and (method.replay != "none" or run.lone_network)
        if needed and method.replay not in lesson.replay:
            banks = recall_all(run, name, lesson.bank.subset(lesson.taught))
            lesson.replay[method.replay] = list(banks.values())
    was_lone, run.classes = run.lone_network is not None, classes
    if has_sounds:
        _add_expert(run, lesson, known, progress)
    return from_first(lambda: decide(run, lesson, was_lone))
