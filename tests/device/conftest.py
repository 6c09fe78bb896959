"""The wheel, and the machines that it is installed on. All of these need a package index."""

import platform
import shutil
import subprocess
import sys
import tomllib

import pytest
from packaging.requirements import Requirement
from support import ROOT, need, need_program

PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]


def requirements(machine, *extras):
    listed = PROJECT["dependencies"] + [
        r for x in extras for r in PROJECT["optional-dependencies"][x]
    ]
    return [
        each
        for each in map(Requirement, listed)
        if not each.marker or each.marker.evaluate({"platform_machine": machine})
    ]


def pip(*arguments):
    subprocess.run([sys.executable, "-m", "pip", "-q", *arguments], check=True)


@pytest.fixture(scope="session")
def wheel(tmp_path_factory):
    """Built from a copy, since setuptools writes beside the source and reuses what it left."""
    source = tmp_path_factory.mktemp("source")
    for name in ("foil_edge", "calibration", "export", "firmware_sim"):
        shutil.copytree(ROOT / name, source / name, ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("pyproject.toml", "README.md", "LICENSE"):
        shutil.copy(ROOT / name, source)
    pip("wheel", "--no-deps", "--wheel-dir", source / "dist", source)
    (path,) = (source / "dist").glob("*.whl")
    return path


@pytest.fixture(scope="session")
def pis(wheel, tmp_path_factory):
    """A folder that holds a Python for each board."""
    for program in ("qemu-aarch64", "apt-get", "dpkg"):
        need_program(program)
    folder = tmp_path_factory.mktemp("pis")
    subprocess.run([ROOT / "tests/rigs/emulated-pi", folder, f"{wheel}[onnx]"], check=True)
    return folder


@pytest.fixture(scope="session")
def old_python(wheel, tmp_path_factory):
    """With what a 32-bit Pi installs: tflite-runtime and NumPy 1, in place of LiteRT."""
    need(sys.version_info[:2] == (3, 11), "Python 3.11, the last that tflite-runtime has")
    folder = tmp_path_factory.mktemp("old")
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", folder], check=True)
    on_armv7 = [f"{each.name}{each.specifier}" for each in requirements("armv7l")]
    pip("--python", folder / "bin/python", "install", *on_armv7)
    pip("--python", folder / "bin/python", "install", "--no-deps", wheel)
    return folder / "bin/python"


@pytest.fixture(scope="session")
def lowest_python(wheel, tmp_path_factory):
    """With the lowest release that pyproject.toml allows of each of a device's dependencies.

    Export needs onnx too, whose newest release does not go with the lowest NumPy.
    """
    need(sys.version_info[:2] == (3, 11), "Python 3.11, the lowest that foil-edge supports")
    folder, pins = tmp_path_factory.mktemp("lowest"), []
    onnx = [each for each in requirements(platform.machine(), "train") if each.name == "onnx"]
    for each in requirements(platform.machine(), "onnx") + onnx:
        (lowest,) = (bound.version for bound in each.specifier if bound.operator == ">=")
        pins.append(f"{each.name}=={lowest}")
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", folder], check=True)
    pip("--python", folder / "bin/python", "install", "--no-compile", f"{wheel}[onnx]", *pins)
    return folder / "bin/python"


@pytest.fixture(scope="session")
def new_python(wheel, tmp_path_factory):
    """Raspberry Pi OS Trixie's Python, which gets newer releases of the dependencies."""
    folder = tmp_path_factory.mktemp("new")
    subprocess.run([need_program("python3.13"), "-m", "venv", "--without-pip", folder], check=True)
    pip("--python", folder / "bin/python", "install", f"{wheel}[onnx]")
    return folder / "bin/python"


@pytest.fixture(scope="session")
def haswell():
    """This Python on an x86 processor that has AVX2 and no VNNI."""
    need(platform.machine() == "x86_64", "an x86-64 machine")
    return [need_program("qemu-x86_64"), "-cpu", "Haswell", sys.executable]
