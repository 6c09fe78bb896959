"""Many recordings, shared among the cores."""

import os
import threading
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

from foil_edge.data.folders import audio_files
from foil_edge.errors import FoilError
from foil_edge.runtime.listener import Listener
from foil_edge.runtime.model import Model
from foil_edge.runtime.rules import Rules
from foil_edge.scanning.journal import Journal
from foil_edge.scanning.recording import Job, ScanEvent, Scanned, scan_in_worker, scan_recording
from foil_edge.scanning.worker import Worker, WorkerDied

PathName = str | os.PathLike[str]

WORTH_A_PROCESS_BYTES = 4 << 20  # less audio than this is scanned before another process is ready


def usable_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def recordings_in(paths: Iterable[Path]) -> list[Path]:
    """The files, and the audio under the folders, each once."""
    files: dict[str, Path] = {}
    for each in paths:
        for path in audio_files(each) if each.is_dir() else [each]:
            files.setdefault(os.path.realpath(path), path)
    return list(files.values())


def size_of(path: Path) -> int:
    return path.stat().st_size if os.path.isfile(path) else 0  # noqa: PTH113 (never raises)


class Scanner:
    """`advance` is told of the bytes that have been scanned, from any thread."""

    def __init__(
        self,
        model: Model,
        job: Job,
        jobs: int | None = None,
        journal: Journal | None = None,
        advance: Callable[[int], None] = lambda count: None,
    ) -> None:
        self._listener = Listener(model, job.rules)
        self._model, self._job, self._jobs = model, job, jobs or usable_cores()
        self._journal, self._advance = journal, advance
        self._workers: dict[int, Worker] = {}  # by thread

    def results(self, files: Sequence[Path]) -> Generator[Scanned | FoilError, None, None]:
        """One for each file, in order."""
        if min(self._jobs, len(files)) <= 1 or sum(map(size_of, files)) < WORTH_A_PROCESS_BYTES:
            yield from (self._result(path, self._here) for path in files)
            return
        threads = ThreadPoolExecutor(self._jobs)
        try:
            yield from threads.map(lambda path: self._result(path, self._in_worker), files)
        finally:
            threads.shutdown(wait=False, cancel_futures=True)
            while self._workers:
                self._workers.popitem()[1].close()

    def _here(self, path: Path) -> Iterator[int | Scanned]:
        apart = self._jobs > 1 and size_of(path) >= WORTH_A_PROCESS_BYTES
        return scan_recording(path, self._listener, self._job, apart)

    def _in_worker(self, path: Path) -> Iterator[int | Scanned]:
        model, thread = self._model, threading.get_ident()
        worker = self._workers[thread] = self._workers.get(thread) or Worker()
        try:
            yield from worker.run(scan_in_worker, path, model.folder, model.backend, self._job)
        except WorkerDied:
            if self._workers.pop(thread, None):
                worker.close()
            raise

    def _result(
        self, path: Path, run: Callable[[Path], Iterator[int | Scanned]]
    ) -> Scanned | FoilError:
        journal, reported = self._journal, 0
        try:
            if not path.is_file():
                path.stat()
                raise FoilError(f"{path} is not a file. `listen` takes pipes and devices.")
            if journal and (scanned := journal.get(key := journal.key(path))):
                return scanned
            for item in run(path):
                if isinstance(item, int):
                    self._advance(item - reported)
                    reported = item
                else:
                    scanned = item
            assert scanned
            if journal:
                journal.add(key, scanned)
            return scanned
        except WorkerDied as error:
            return FoilError(f"{path}: {error}")
        except OSError as error:
            return FoilError(f"{error.filename or path}: {error.strerror}")
        except FoilError as error:
            return error
        finally:
            self._advance(size_of(path) - reported)


def scan(
    paths: PathName | Iterable[PathName],
    model: Model,
    rules: Rules | None = None,
    *,
    channel: int | None = None,
    jobs: int | None = None,
    on_error: Callable[[FoilError], object] | None = None,
) -> Iterator[ScanEvent]:
    """The events in files and folders, file by file.

    A bad file goes to `on_error`. Without one, its error is raised after all the other files.
    """
    named = [paths] if isinstance(paths, str | os.PathLike) else paths
    files, faults = recordings_in(map(Path, named)), list[FoilError]()
    with closing(Scanner(model, Job(rules or Rules(), channel), jobs).results(files)) as results:
        for result in results:
            if isinstance(result, FoilError):
                (on_error or faults.append)(result)
            else:
                yield from result.events
    if faults:
        raise FoilError("\n".join(map(str, faults)))
