"""The backbone that each architecture's name stands for."""

from foil_edge.training.models.backbone import Architecture, Backbone, Dimensions
from foil_edge.training.models.cnn14 import Cnn14
from foil_edge.training.models.crnn import Crnn
from foil_edge.training.models.mobilenet import MobileNet

_BACKBONES: dict[Architecture, type[Backbone]] = {
    "cnn14": Cnn14,
    "crnn": Crnn,
    "fdy": Crnn,
    "mobilenet": MobileNet,
}


def build(dimensions: Dimensions) -> Backbone:
    """With random weights."""
    return _BACKBONES[dimensions.architecture](dimensions)
