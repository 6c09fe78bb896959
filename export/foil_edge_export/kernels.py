"""Torch's weights as the op graph's kernels."""

import torch
from torch import Tensor, nn

from foil_edge.audio.frontend import Floats
from foil_edge_export.graph import Kernel


def as_array(tensor: Tensor) -> Floats:
    return tensor.detach().to("cpu", torch.float32).contiguous().numpy()


def affine(norm: nn.BatchNorm1d | nn.BatchNorm2d) -> tuple[Tensor, Tensor]:
    assert norm.running_var is not None and norm.running_mean is not None
    scale = norm.weight / (norm.running_var + norm.eps).sqrt()
    return scale, norm.bias - norm.running_mean * scale


def geometry(conv: nn.Conv2d) -> tuple[int, int, int]:
    """The kernel, stride and padding along time."""
    return conv.kernel_size[0], conv.stride[0], int(conv.padding[0])


def plain(name: str, weight: Tensor, bias: Tensor | None, relu: bool = False) -> Kernel:
    """From torch's layout of a convolution or a matrix."""
    assert bias is not None
    weight = weight.permute(0, 2, 3, 1) if weight.ndim == 4 else weight[:, None, None]
    return Kernel(name, as_array(weight), as_array(bias), relu=relu)


def folded(name: str, conv: nn.Conv2d, norm: nn.BatchNorm2d, relu: bool) -> Kernel:
    """With its batch norm. That folds into each dynamic kernel too, as their shares sum to one."""
    scale, shift = (each.repeat(conv.out_channels // norm.num_features) for each in affine(norm))
    weight = as_array((conv.weight * scale[:, None, None, None]).permute(0, 2, 3, 1))
    stride = conv.stride[0], conv.stride[1]
    return Kernel(name, weight, as_array(shift), conv.groups > 1, relu, stride)
