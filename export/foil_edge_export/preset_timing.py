"""`bench --preset`: timing a size that has not been trained. Importing this brings in no torch."""

from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path
from tempfile import TemporaryDirectory

from foil_edge.console import say
from foil_edge.runtime.backends import FORMAT_OF_BACKEND
from foil_edge.runtime.latency import Profile, profile
from foil_edge.runtime.model import Model


def _export(preset: str, folder: Path, backend: str, hop_s: float) -> None:
    from foil_edge.training.settings import Choices
    from foil_edge_export.random_weights import export_random, random_run

    export_random(random_run(Choices(preset)), folder, [FORMAT_OF_BACKEND[backend]], hop_s)


def profile_preset(preset: str, hop_s: float, backend: str, threads: int) -> Profile:
    say(f"Building a {preset} model of three domains, with seeded random weights.")
    with TemporaryDirectory() as folder:
        # In a process of its own, so that torch is no part of the memory that is reported.
        with ProcessPoolExecutor(1, get_context("spawn")) as pool:
            pool.submit(_export, preset, Path(folder), backend, hop_s).result()
        result = profile(Model(folder, backend, threads))
    result.random_weights = True
    return result
