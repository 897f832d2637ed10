import pytest
import torch

from mapmend.core.errors import MapmendError
from mapmend.models.bundle import Bundle
from mapmend.models.device import Device
from mapmend.models.distributed.strategy import Strategy
from mapmend.models.networks import factory
from mapmend.models.training import loop
from mapmend.models.training.loop import train
from mapmend.models.training.summary import state_of

CPU = Device("cpu", torch.float32)
SMALL = Bundle(encoder="test_resnet", widths=(8, 8), bands=4, resolution=1, classes=())


def test_ranks_draw_different_crops(sampler, tmp_path, monkeypatch):
    batch, drawn = sampler.batch(0), []
    monkeypatch.setattr(sampler, "batch", lambda *seed: drawn.append(seed) or batch)
    for rank in range(3):
        strategy = Strategy()
        strategy.rank, strategy.size = rank, 3
        network = factory.create(SMALL, "none", 0)
        train(network, sampler, CPU, 2, (0,), tmp_path / str(rank), lambda _: None, strategy)
    assert len(set(drawn)) == len(drawn) >= 6


def test_a_summary_keeps_its_stored_names(sampler, tmp_path):
    network = factory.create(SMALL, "none", 0)
    summary = train(network, sampler, CPU, 1, (0,), tmp_path / "state", lambda _: None)
    assert summary.to_json().keys() == {"steps", "seconds", "loss", "pace"}


def test_a_checkpoint_that_is_cut_short_is_trained_again(sampler, tmp_path):
    (path := tmp_path / "state").write_bytes(b"\xff\0\0\0\0\0\0\0{")
    assert state_of(path).steps == 0
    train(factory.create(SMALL, "none", 0), sampler, CPU, 1, (0,), path, lambda _: None)
    assert state_of(path).steps == 1


def test_a_checkpoint_with_one_wrong_bit_is_not_resumed(sampler, tmp_path):
    def first_step():
        steps = []
        train(factory.create(SMALL, "none", 0), sampler, CPU, 2, (0,), path, steps.append)
        return steps[0]

    path = tmp_path / "state"
    assert [first_step(), first_step()] == [0, 2]
    data = bytearray(path.read_bytes())
    data[-1000] ^= 1
    path.write_bytes(data)
    assert first_step() == 0


def test_a_step_reads_no_number_back_from_its_device(sampler, tmp_path):
    """Each such reading waits for all that a GPU has queued."""

    def readings(steps):
        network = factory.create(SMALL, "none", 0)
        with Readings() as seen:
            train(network, sampler, CPU, steps, (0,), tmp_path / str(steps), lambda _: None)
        return seen.count

    assert readings(1) == readings(4) > 0


class Readings(torch.overrides.TorchFunctionMode):
    count = 0

    def __torch_function__(self, function, types, arguments=(), keywords=None):
        self.count += function.__name__ in ("item", "__float__", "__bool__", "tolist")
        return function(*arguments, **(keywords or {}))


@pytest.mark.parametrize("seconds", [0, 99])
def test_weights_that_have_diverged_reach_no_checkpoint(sampler, tmp_path, monkeypatch, seconds):
    monkeypatch.setattr(loop, "CHECKPOINT_SECONDS", seconds)
    network, factors = factory.create(SMALL, "none", 0), iter([1, torch.nan, 1])
    network.loss = lambda *batch: type(network).loss(network, *batch) * next(factors)
    with pytest.raises(MapmendError, match="diverged"):
        train(network, sampler, CPU, 3, (0,), tmp_path / "state", lambda _: None)
    assert state_of(tmp_path / "state").steps == (0 if seconds else 1)
