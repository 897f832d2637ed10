import numpy as np
import pytest
import torch
from scipy import ndimage

from mapmend.models.crops import BatchShape
from mapmend.models.device import Device
from mapmend.models.training import on_device
from mapmend.models.training.augmentation import Augmentation
from mapmend.models.training.sampler import Sampler


@pytest.mark.parametrize("side", [96, 128])
@pytest.mark.parametrize("augmentation", Augmentation)
def test_torch_augments_as_opencv_does(sampler, augmentation, side):
    [sample], rng = sampler.samples, np.random.default_rng(0)
    image = ndimage.gaussian_filter(rng.normal(128, 200, (4, 256, 256)), (0, 1, 1)).clip(1, 255)
    image[:, 40:70] = 0
    np.save(sample.image, image.astype(np.uint8))
    np.save(sample.target, rng.integers(0, 256, (1, 256, 256), np.uint8))
    sampler = Sampler([sample], 8, augmentation)
    windows = sampler.windows(BatchShape(16, side), 0)
    theirs, ours = (
        sampler.augment(windows),
        on_device.augment(windows, 8, Device("cpu", torch.float32)),
    )
    wrong = [np.abs(a - b.numpy()) > most for a, b, most in zip(theirs, ours, (3.5, 0, 0))]
    assert max(one.mean() for one in wrong) <= (0.002 if augmentation.is_affine else 0)
    assert np.abs(theirs[0] - ours[0].numpy()).mean() < 0.5 and (theirs[0] == 0).any()


def test_every_tensor_is_made_on_the_device(sampler):
    """Torch's `meta` device, like a GPU, refuses to mix with tensors of the CPU."""
    windows = Sampler(sampler.samples, 3, Augmentation.BOTH).windows(BatchShape(2, 96), 0)
    tensors = on_device.augment(windows, 3, Device("meta", torch.float32))
    assert [tensor.device.type for tensor in tensors] == ["meta"] * 3


def test_every_copy_to_a_gpu_is_pinned_and_does_not_wait(sampler, monkeypatch):
    pinned, copies, arange = [], [], torch.arange

    def to(tensor, device, non_blocking=False):
        copies.append(non_blocking and any(tensor is one for one in pinned))
        return tensor

    monkeypatch.setattr(torch.Tensor, "pin_memory", lambda tensor: pinned.append(tensor) or tensor)
    monkeypatch.setattr(torch.Tensor, "to", to)
    monkeypatch.setattr(torch, "arange", lambda *limits, device: arange(*limits))
    on_device.augment(sampler.windows(BatchShape(2, 96), 0), 3, Device("cuda", torch.float32))
    assert copies == [True] * 4
