"""A process that runs generators for its parent, and ends when the parent does.

`multiprocessing` would run a user's script again in each worker, and leave them behind at a kill.
"""

import os
import pickle
import signal
import subprocess
import sys
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import Any, TypeVar

from foil_edge.errors import FoilError

T = TypeVar("T")


class WorkerDied(FoilError):
    pass


class Worker:
    def __init__(self) -> None:
        variables = {"PYTHONPATH": os.pathsep.join(sys.path), "OPENBLAS_NUM_THREADS": "1"}
        self._process = subprocess.Popen(
            [sys.executable, "-P", "-c", f"from {__name__} import serve; serve()"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env=os.environ | variables,
        )

    def run(self, generator: Callable[..., Iterator[T]], *arguments: Any) -> Iterator[T]:
        """What `generator` yields, which is never None. Its errors of input are raised here."""
        item = self._exchange((generator, arguments))
        while item is not None:
            if isinstance(item, Exception):
                raise item
            yield item
            item = self._exchange()

    def _exchange(self, request: object = None) -> Any:
        requests, replies = self._process.stdin, self._process.stdout
        assert requests and replies
        try:
            if request:
                pickle.dump(request, requests)
                requests.flush()
            return pickle.load(replies)
        except (EOFError, OSError, ValueError, pickle.UnpicklingError):
            raise WorkerDied("the process that read it was killed, or crashed") from None

    def close(self) -> None:
        self._process.kill()
        with suppress(BrokenPipeError), self._process:
            pass


def serve() -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent ends us
    replies = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # whatever a library prints must not reach the pipe

    def reply(item: object) -> None:
        pickle.dump(item, replies, pickle.HIGHEST_PROTOCOL)
        replies.flush()

    with suppress(EOFError, BrokenPipeError):
        while True:
            generator, arguments = pickle.load(sys.stdin.buffer)
            try:
                for item in generator(*arguments):
                    reply(item)
            except (FoilError, OSError) as error:
                reply(error)
            else:
                reply(None)
    os._exit(0)  # Python would flush the broken pipe again, and complain
