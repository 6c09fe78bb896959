"""The smallest data, settings and checkpoint that take every path through the commands."""

import shutil
import tomllib
from pathlib import Path
from unittest.mock import patch

import msgspec
import numpy as np
import torch

from foil_edge import demo
from foil_edge.audio.wav import write_wav
from foil_edge.cli.main import main
from foil_edge.training.settings import PRESETS, Choices, resolve

FIXTURES = Path(__file__).parent / "fixtures"
DOMAINS = list(demo.CONDITIONS)
CLASSES = ["beep", "knock"]
SETTINGS = """
preset = "tiny"
window = 0.64
[sizes]
width = 1
batch = 4
least_steps = 12
most_steps = 12
replay_examples = 4
replay_steps = 1
rows = 8
mlp_hidden = 8
mlp_epochs = 1
classifier_epochs = 5
"""


def command(*arguments):
    """Run a command in this process, which has paid for importing torch already."""
    sizes = resolve(msgspec.convert(tomllib.loads(SETTINGS), Choices)).sizes
    with patch.dict(PRESETS, small=sizes):  # `import` takes no settings
        main([str(each) for each in arguments], standalone_mode=False)


def stored(name, parent, version="v1"):
    """A copy of a stored run or model."""
    return shutil.copytree(FIXTURES / version / name, parent / name)


def contents(folder):
    """The bytes of what a folder shows. Locks and work in hand are hidden."""
    return {path.name: path.read_bytes() for path in folder.glob("[!.]*")}


def write_data(folder, domains, classes=CLASSES, clips=3):
    rng = np.random.default_rng(0)
    for domain in domains:
        for label, sound in zip(classes, ("beep", "knock"), strict=True):
            for take in range(clips):
                samples = demo.recorded(demo.SOUNDS[sound](rng)[:20_480], domain, rng)
                write_wav(folder / domain / label / f"{take}.wav", samples)
    return folder


def train(data, run, *arguments, settings=SETTINGS):
    config = run.with_name("smallest.toml")
    config.write_text(settings)
    command("train", data, "--run", run, "--config", config, *arguments)
    return run


def write_checkpoint(path, panns=False):
    """Random weights of width 1, named as the DCASE baseline or PANNs names them."""
    torch.manual_seed(0)
    sets = [""] if panns else [".0", ".1", ".2"]
    modules = {f"bn0{each}": torch.nn.BatchNorm1d(64) for each in sets}
    for norm in modules.values():
        norm.running_mean.fill_(-30)
        norm.running_var.fill_(400)
    inputs = 1
    for block in range(6):
        for conv, norm in (
            ("conv1", "bn1" if panns else "bnF"),
            ("conv2", "bn2" if panns else "bnS"),
        ):
            name, outputs = f"conv_block{block + 1}", 1 << block
            modules[f"{name}.{conv}"] = layer = torch.nn.Conv2d(inputs, outputs, 3, bias=False)
            torch.nn.init.normal_(layer.weight, 0.5 / (9 * inputs), (9 * inputs) ** -0.5)
            modules |= {f"{name}.{norm}{each}": torch.nn.BatchNorm2d(outputs) for each in sets}
            inputs = outputs
    layers = {"fc1": 32, "fc_audioset": 527} if panns else {"fc": 10}
    modules |= {name: torch.nn.Linear(32, outputs) for name, outputs in layers.items()}
    state = {
        f"{name}.{leaf}": tensor
        for name, module in modules.items()
        for leaf, tensor in module.state_dict().items()
    }
    torch.save({"model": state} if panns else state, path)
    return path
