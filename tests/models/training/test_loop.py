import torch

from mapmend.models.bundle import Bundle
from mapmend.models.device import Device
from mapmend.models.distributed.strategy import Strategy
from mapmend.models.networks import factory
from mapmend.models.training.loop import train
from mapmend.models.training.summary import steps_done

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
    assert steps_done(path) == 0
    train(factory.create(SMALL, "none", 0), sampler, CPU, 1, (0,), path, lambda _: None)
    assert steps_done(path) == 1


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
