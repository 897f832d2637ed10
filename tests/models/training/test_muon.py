import pytest
import torch

from mapmend.models.training.muon import Muon


def moved(gradient, layout=torch.channels_last):
    kernel = torch.zeros(gradient.shape).to(memory_format=layout)
    kernel.grad = torch.empty_like(kernel).copy_(gradient)
    muon = Muon([kernel])
    muon.param_groups[0]["lr"] = 0.01
    muon.step()
    assert torch.equal(kernel.grad, gradient)
    return kernel


@pytest.mark.parametrize("shape", [(8, 4, 3, 3), (32, 8, 1, 1)])
def test_a_step_has_one_size_goes_downhill_and_levels_the_directions(shape):
    torch.manual_seed(0)
    left, _, right = torch.linalg.svd(torch.randn(shape).flatten(1), full_matrices=False)
    gradient = (left * torch.logspace(0, -1.5, 8) @ right).reshape(shape)
    for scale, layout in (1e-6, torch.channels_last), (1e4, torch.contiguous_format):
        step = moved(gradient * scale, layout)
        downhill = (-left.T @ step.flatten(1) @ right.T).diag()
        assert step.square().mean().sqrt() == pytest.approx(0.01, rel=1e-4)
        assert 0 < downhill.max() < 2 * downhill.min()


def test_kernels_of_one_shape_move_as_each_would_alone():
    torch.manual_seed(0)
    gradients = [torch.randn(8, 4, 3, 3) * scale for scale in (1e-3, 0, 10)]
    kernels = [torch.zeros(8, 4, 3, 3) for _ in gradients]
    for kernel, gradient in zip(kernels, gradients):
        kernel.grad = gradient
    muon = Muon(kernels)
    muon.param_groups[0]["lr"] = 0.01
    muon.step()
    assert all(torch.allclose(one, moved(one.grad), atol=1e-6) for one in kernels)


def test_no_gradient_is_no_step():
    assert not moved(torch.zeros(4, 4, 3, 3)).any()
