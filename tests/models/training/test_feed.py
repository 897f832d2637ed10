from types import SimpleNamespace

import pytest
import torch

from mapmend.models.bundle import Bundle
from mapmend.models.device import Device
from mapmend.models.distributed.strategy import Strategy
from mapmend.models.networks import factory
from mapmend.models.training import loop
from mapmend.models.training.feed import SHAPES, Feed, choose_shape

CPU, GPU = Device("cpu", torch.float32), Device("cuda", torch.bfloat16)
SMALL = Bundle(encoder="test_resnet", widths=(8, 8), bands=4, resolution=1, classes=())


@pytest.mark.parametrize(
    ("family", "device", "steps", "ranks", "shape"),
    [
        ("unet", CPU, 10**6, 1, (16, 96)),
        ("cyclegan", GPU, 10**6, 1, (16, 96)),
        ("unet", GPU, 150, 1, (16, 96)),
        ("unet", GPU, 2000, 1, (64, 96)),
        ("unet", GPU, 2000, 4, (16, 96)),
        ("unet", GPU, 10**6, 4, (64, 192)),
    ],
)
def test_a_batch_grows_on_a_gpu_while_enough_updates_are_left(family, device, steps, ranks, shape):
    network = SimpleNamespace(bundle=SimpleNamespace(architecture=family))
    assert choose_shape(network, device, steps, ranks) == shape


def test_steps_count_minibatches_whatever_a_batch_holds(sampler):
    feed = Feed(sampler, SHAPES[2], CPU, Strategy())
    spans = [[(one.first, one.end) for one in feed.iterations(start, 10)] for start in (0, 5, 10)]
    assert spans == [[(0, 4), (4, 8), (8, 10)], [(4, 8), (8, 10)], []]
    assert [Feed(sampler, shape, CPU, Strategy()).lr_scale for shape in SHAPES[::2]] == [1, 2, 3]


def test_a_large_batch_adds_to_the_fading_of_momentum_that_the_ranks_bring(sampler):
    strategy = Strategy()
    strategy.lr_scale, strategy.fade = 1.5, 1.25
    assert [Feed(sampler, shape, CPU, strategy).fade for shape in SHAPES[::2]] == [1.25, 5, 5]


def test_ranks_draw_other_large_batches_in_order_on_any_number_of_threads(sampler, monkeypatch):
    def drawn(rank, size, threads):
        monkeypatch.setattr(torch, "get_num_threads", lambda: threads)
        strategy = Strategy()
        strategy.rank, strategy.size = rank, size
        batches = Feed(sampler, SHAPES[1], CPU, strategy).batches((7,), 0)
        return [next(batches)[0].sum().item() for _ in range(4 // size)]

    alone = drawn(0, 1, threads=1)
    assert len(set(alone)) == 4 and [drawn(0, 2, 4), drawn(1, 2, 4)] == [alone[::2], alone[1::2]]


def test_training_in_large_batches_resumes_exactly(sampler, tmp_path, monkeypatch):
    monkeypatch.setattr(loop, "choose_shape", lambda *_: SHAPES[1])
    monkeypatch.setattr(loop, "CHECKPOINT_SECONDS", 0)

    def trained(name, on_step):
        network = factory.create(SMALL, "none", 0)
        assert loop.train(network, sampler, CPU, 5, (0,), tmp_path / name, on_step).steps == 5
        return torch.nn.utils.parameters_to_vector(p.contiguous() for p in network.parameters())

    with pytest.raises(ZeroDivisionError):
        trained("broken", lambda step: 1 / (step - 4))
    steps = []
    assert torch.equal(trained("broken", steps.append), trained("whole", lambda _: None))
    assert steps == [2, 4, 5]
