"""What the rest of mapmend relies on, for every family of models."""

import signal

import numpy as np
import pytest
import torch

from mapmend.models.bundle import Bundle
from mapmend.models.device import Device
from mapmend.models.inference import windows
from mapmend.models.inference.engines import load_engine
from mapmend.models.networks import factory
from mapmend.models.tensors import serialise
from mapmend.models.training.loop import train
from mapmend.models.training.summary import state_of

CPU = Device("cpu", torch.float32)
SMALL = Bundle(encoder="test_resnet", widths=(8, 8), bands=4, resolution=1, classes=())
FAMILIES = {
    "unet": {},
    "cyclegan": {"architecture": "cyclegan"},
}


@pytest.fixture(params=FAMILIES)
def bundle(request):
    return SMALL.model_copy(update=FAMILIES[request.param])


def gradients(bundle, batch, device=CPU):
    network = device.place(factory.create(bundle, "none", 0))
    for layer in network.modules():
        if isinstance(layer, torch.nn.BatchNorm2d):
            torch.nn.init.ones_(layer.weight)  # timm starts each residual branch at zero
    with device.autocast():
        loss = network.loss(*(torch.tensor(a).float() for a in batch), np.random.default_rng(0))
    loss.backward()
    return [parameter.grad for parameter in network.parameters()]


@pytest.mark.parametrize(
    "dtype", [torch.float32, pytest.param(torch.bfloat16, marks=pytest.mark.slow)]
)
def test_the_loss_reaches_every_parameter(bundle, sampler, dtype):
    batch = [array[:4] for array in sampler.batch(0)]
    assert all(
        g.any() and g.isfinite().all() for g in gradients(bundle, batch, Device("cpu", dtype))
    )


def test_labels_without_weight_teach_nothing(bundle, sampler):
    image, target, weight = (array[:4] for array in sampler.batch(0))
    weight[..., :40] = 0
    ours, other = (gradients(bundle, (image, t, weight)) for t in (target, target ^ 1 ^ weight))
    assert all(map(torch.equal, ours, other))


@pytest.mark.slow
def test_an_interrupted_training_ends_with_the_same_weights(bundle, sampler, tmp_path):
    def weights(name, on_step):
        network = factory.create(bundle, "none", 0)
        train(network, sampler, CPU, 3, (0,), tmp_path / name, on_step)
        return serialise(network.state_dict())

    with pytest.raises(KeyboardInterrupt):
        weights("broken", lambda step: step == 2 and signal.raise_signal(signal.SIGINT))
    assert state_of(tmp_path / "broken").steps == 2 and state_of(tmp_path / "whole").steps == 0
    steps = []
    assert weights("broken", steps.append) == weights("whole", lambda _: None)
    assert steps == [2, 3]


def test_a_saved_model_predicts_the_same_wherever_a_window_falls(bundle, tmp_path):
    network = factory.create(bundle, "none", 0)
    image = np.random.default_rng(0).integers(1, 255, (4, 384, 384), np.uint8)
    image[:, 200:] //= 3  # a window's statistics would depend on its place
    image = image.clip(1) * (np.arange(384) < 270)
    with torch.no_grad():
        for _ in range(30):  # for the batch statistics to settle
            network(torch.tensor(image[None, :, 160:224, :64]).float())
        whole = network.eval()(torch.tensor(image[None]).float())[0, :, 32:-32, 32:270].sigmoid()
    factory.save(network, bundle, tmp_path)
    for window, batch in (64, 1), (128, 3):
        probabilities = windows.predict(
            load_engine(tmp_path, "cpu", "auto")._replace(batch_size=batch), image, window
        )
        assert (
            abs(probabilities[:, :, :238] - 255 * whole.numpy()).mean() < 1 < whole.std() * 255 / 5
        )
        assert not probabilities[:, :, 238:].any()
