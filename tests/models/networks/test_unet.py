import torch

from mapmend.models.networks.unet import segmentation_loss


def test_pixels_without_weight_teach_nothing():
    logits = torch.zeros(1, 3, 4, 4, requires_grad=True)
    weight = (torch.arange(4) < 2).float().expand(1, 3, 4, 4)
    segmentation_loss(logits, torch.ones(1, 3, 4, 4), weight).backward()
    assert (logits.grad[..., :2] < 0).all() and not logits.grad[..., 2:].any()
