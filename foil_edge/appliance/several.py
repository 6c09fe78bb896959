"""Running the loops of one source or several, until they end or a signal comes."""

import queue
import threading
from collections.abc import Generator, Sequence
from contextlib import closing
from itertools import islice

from foil_edge.appliance.live import LiveSource
from foil_edge.appliance.loop import Loop
from foil_edge.appliance.messages import Status
from foil_edge.appliance.sources import Source
from foil_edge.appliance.stopping import until_signalled
from foil_edge.errors import FoilError


def run(loops: Sequence[tuple[Source, Loop]]) -> None:
    if len(loops) > 1:
        return _run_several(loops)
    ((source, loop),) = loops
    with closing(until_signalled(source.items(loop.send))) as items:
        loop.run(items)


def _run_several(loops: Sequence[tuple[Source, Loop]]) -> None:
    """Each source waits in its own thread, and they take turns with the model and the outputs.

    One that fails for good says so in its status, and its error is raised once all have ended.
    """
    turn = threading.Lock()
    ended: queue.SimpleQueue[Exception | None] = queue.SimpleQueue()
    running = [loop for _, loop in loops]
    failures: list[Exception] = []
    microphones: dict[str, LiveSource] = {}

    def follow(source: Source, loop: Loop) -> None:
        def report(status: Status) -> None:
            with turn:
                loop.send(status)

        with closing(source.items(report, microphones)) as items:
            while True:
                try:
                    item = next(items)
                except StopIteration:
                    break
                except (FoilError, OSError) as error:
                    failures.append(error)
                    report(Status("failed", str(error)))
                    break
                with turn:
                    loop.take(item)
        with turn:
            running.remove(loop)
            loop.finish()

    def work(source: Source, loop: Loop) -> None:
        try:
            follow(source, loop)
            ended.put(None)
        except Exception as error:  # of the model or an output, which all sources share
            ended.put(error)

    def endings() -> Generator[Exception | None, None, None]:
        for pair in loops:
            threading.Thread(target=work, args=pair, daemon=True).start()
        while True:
            yield ended.get()

    with closing(until_signalled(endings())) as errors:
        fatal = next(filter(None, islice(errors, len(loops))), None)
    turn.acquire()  # for good: a thread that is waiting for its source cannot be interrupted
    if fatal:
        raise fatal
    for loop in running:
        loop.finish()
    if failures and not running:
        raise failures[0]
