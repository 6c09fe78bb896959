import pytest
import torch

from foil_edge.training.muon import MOMENTUM, Muon, orthogonalized


@pytest.mark.parametrize("shape", [(8, 9), (16, 144), (64, 24), (1, 9)])
def test_an_update_keeps_its_singular_vectors_and_evens_out_its_values(shape):
    torch.manual_seed(0)
    left, values, right = torch.linalg.svd(torch.randn(shape), full_matrices=False)
    matrix = 1e-3 * left * torch.logspace(0, -1.5, len(values)) @ right
    inner = left.T @ orthogonalized(matrix) @ right.T
    assert torch.allclose(inner, inner.diag().diag(), atol=0.01)
    assert 0.65 < inner.diag().min() <= inner.diag().max() < 1.25


def test_a_kernel_turns_as_under_pytorchs_muon_and_keeps_its_length():
    torch.manual_seed(0)
    kernel = torch.randn(16, 8, 3, 3).contiguous(memory_format=torch.channels_last)
    matrix = kernel.flatten(1).clone()
    ours, theirs = Muon([kernel]), torch.optim.Muon([matrix], weight_decay=0, momentum=MOMENTUM)
    ours.param_groups[0]["lr"], length = 0.01, kernel.norm()
    for gradient in torch.randn(3, *kernel.shape):
        before = kernel.clone(), matrix.clone()
        kernel.grad, matrix.grad = gradient, gradient.flatten(1).clone()
        ours.step()
        theirs.step()
        moves = (kernel - before[0]).flatten(), (matrix - before[1]).flatten()
        assert torch.cosine_similarity(*moves, dim=0) > 0.99
        assert moves[0].norm() / length == pytest.approx(0.01, rel=0.25)
        assert kernel.norm() == pytest.approx(length)


def test_a_kernel_with_no_gradient_stays_as_it_is():
    kernel = torch.ones(4, 2, 3, 3)
    kernel.grad, optimizer = torch.zeros_like(kernel), Muon([kernel])
    optimizer.param_groups[0]["lr"] = 0.1
    optimizer.step()
    assert torch.equal(kernel, torch.ones_like(kernel))
