"""`import`: a user's checkpoint as a run's first expert."""

from pathlib import Path

from foil_edge.data.labels import DCASE_CLASSES, clean_name, read_class_names
from foil_edge.errors import FoilError
from foil_edge.training.checkpoints import read_checkpoint
from foil_edge.training.head.gate import with_first_gate
from foil_edge.training.models.backbone import frozen
from foil_edge.training.run import Domain, ExpertNetwork, Run
from foil_edge.training.run_io import creating_run, save_run
from foil_edge.training.settings import Choices, resolve


def import_checkpoint(path: Path, folder: Path, domain: str | None, class_file: Path | None) -> Run:
    with creating_run(folder) as writer:
        network = frozen(read_checkpoint(path, domain))
        outputs, is_panns = network.dimensions.outputs, network.dimensions.multi_label
        if class_file:
            classes = read_class_names(class_file)
        elif not is_panns and outputs == len(DCASE_CLASSES):
            classes = list(DCASE_CLASSES)
        else:
            classes = [f"class_{index}" for index in range(outputs)]
        if len(classes) != outputs:
            raise FoilError(f"{class_file} names {len(classes)} classes, and {path} has {outputs}.")
        name = clean_name(domain or "AudioSet") if is_panns else (domain or "D1").upper()
        domains = [Domain(name, list(range(outputs)), clips=0, imported=True)]
        first = ExpertNetwork(name, network)
        run = Run.of_network(resolve(Choices()), "checkpoint", classes, domains, first)
        return save_run(with_first_gate(run), writer)
