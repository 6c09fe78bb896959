"""EfficientAT's checkpoints, against what the makers' code gives."""

import numpy as np
import pytest
import torch
from support import public_data

from foil_edge import FoilError
from foil_edge.training.checkpoints import read_checkpoint


def test_from_waveform_to_logits_it_matches_the_makers_code():
    network = read_checkpoint(public_data("pretrained/mn04_as.pt"), None)
    reference = np.load(public_data("pretrained/mn04_reference.npz"))
    log_mels = np.stack([network.front_end.log_mel(pcm / 32768) for pcm in reference["pcm"]])
    theirs = (5 * reference["log_mel"].transpose(0, 2, 1) - 4.5) * 10 / np.log(10)
    assert np.abs(log_mels - theirs).max() < 0.01
    with torch.no_grad():
        logits = network.output(network(torch.from_numpy(log_mels))).numpy()
    assert np.abs(logits - reference["logits"]).max() < 1e-3


@pytest.fixture
def mn10():
    """Zeros, with the names and shapes of the makers' file."""
    lines = public_data("pretrained/mn10_tensors.txt").read_text().splitlines()
    return {
        name: torch.zeros(() if shape == "-" else list(map(int, shape.split("x"))))
        for name, shape in map(str.split, lines)
    }


def test_a_wider_network_is_read(mn10, tmp_path):
    torch.save(mn10, tmp_path / "mn10_as.pt")
    network = read_checkpoint(tmp_path / "mn10_as.pt", None)
    assert (network.dimensions.width, network.dimensions.outputs) == (1.0, 527)
    assert (network.stride_frames, network.front_end.bands) == (32, 128)


def test_another_head_or_front_end_is_refused(mn10, tmp_path):
    torch.save(mn10, tmp_path / "mn10_as_mels_64_mAP_461.pt")
    with pytest.raises(FoilError, match="another front end"):
        read_checkpoint(tmp_path / "mn10_as_mels_64_mAP_461.pt", None)
    del mn10["classifier.5.weight"]
    torch.save(mn10, tmp_path / "x.pt")
    with pytest.raises(FoilError, match=r"lacks classifier\.5\.weight"):
        read_checkpoint(tmp_path / "x.pt", None)
