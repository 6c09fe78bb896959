"""How the process holds its memory. On other systems than Linux, this does nothing."""

import ctypes
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

MADV_COLLAPSE = 25  # Linux 6.1 and later; without it or without huge pages, the call does nothing
M_TRIM_THRESHOLD, M_MMAP_THRESHOLD = -1, -3
LEAST_BYTES = 4 << 20

_MAPS, _STATUS = Path("/proc/self/maps"), Path("/proc/self/status")


def _private_regions() -> set[tuple[int, int]]:
    found = re.findall(rb"^(\w+)-(\w+) rw-p \w+ 00:00 0 ", _MAPS.read_bytes(), re.MULTILINE)
    return {(int(start, 16), int(end, 16)) for start, end in found}


@contextmanager
def settling(graph: Path) -> Iterator[None]:
    """Load `graph` within this. The runtimes repack weights into memory that only they can name.

    A step reads every weight once, and a large network's is a seventh quicker from huge pages.
    What the loader has freed then goes back to the system.
    """
    if graph.stat().st_size < LEAST_BYTES or not _MAPS.exists():
        yield
        return
    before, libc = _private_regions(), ctypes.CDLL(None)
    yield
    for start, end in _private_regions() - before:
        if end - start >= LEAST_BYTES:
            libc.madvise(ctypes.c_void_p(start), ctypes.c_size_t(end - start), MADV_COLLAPSE)
    if hasattr(libc, "malloc_trim"):  # only glibc has it
        libc.malloc_trim(0)


def keep_freed_memory() -> None:
    """For training. glibc would give large tensors back, and each step would fault them in."""
    if _MAPS.exists() and hasattr(libc := ctypes.CDLL(None), "mallopt"):
        libc.mallopt(M_MMAP_THRESHOLD, 32 << 20)  # the most that it takes
        libc.mallopt(M_TRIM_THRESHOLD, 512 << 20)


def private_memory_bytes() -> int | None:
    match = re.search(r"RssAnon:\s+(\d+) kB", _STATUS.read_text()) if _STATUS.exists() else None
    return int(match[1]) * 1024 if match else None
