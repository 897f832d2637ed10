"""What must hold for each rule. A program for `mpiexec`; it names each check that passes."""

import sys
import time
from functools import partial
from unittest.mock import patch

import numpy as np
import pytest
import torch
from mpi4py import MPI
from numpy.testing import assert_allclose, assert_array_equal

from mapmend.core.errors import InputError
from mapmend.models.device import Device
from mapmend.models.distributed.distributed_strategy import RULES, DistributedStrategy
from mapmend.models.distributed.flat import Learner
from mapmend.models.distributed.group import ProcessGroup
from mapmend.models.distributed.rules import adpsgd, bmuf, gtc

RANK = MPI.COMM_WORLD.rank
COMM, SIZE = MPI.COMM_WORLD, MPI.COMM_WORLD.size
"""The ranks that are being checked: in turn the first two, the first three and so on."""
RATE, WIDTH, ITERATIONS = 0.05, 11, 19
gtc.THRESHOLD = RATE / 3  # it must suit the size of a step
close = partial(assert_allclose, rtol=0, atol=1e-9)


class Regression(torch.nn.Module):
    def __init__(self, start=1.0):
        super().__init__()
        self.parts = torch.nn.ParameterList(torch.full((n,), start).double() for n in (4, 7))

    @property
    def x(self):
        return torch.cat(list(self.parts)).detach().numpy()

    def backward(self, *batches):
        self.zero_grad(set_to_none=False)
        a, b = (torch.tensor(np.concatenate(arrays)) for arrays in zip(*map(data, batches)))
        ((a @ torch.cat(list(self.parts)) - b) ** 2).mean().backward()

    def step(self):
        for part in self.parts:
            part.data -= RATE * part.grad


def data(batch):
    rng = np.random.default_rng(batch)
    return rng.normal(size=(8, WIDTH)), rng.normal(size=8)


def gradient(x, batch):
    a, b = data(batch)
    return 2 * a.T @ (a @ x - b) / len(b)


def trained(name, node_size=None, rings=False, **changes):
    """This rank's weights after each iteration and at the end, its batches, and the rule."""
    model, path, batches = Regression(), [], []
    rule = RULES[name](ProcessGroup(COMM, node_size=node_size, rings=rings), Learner(model))
    vars(rule).update(changes)
    for iteration in rule.iterations(0, ITERATIONS * SIZE):
        rule.begin()
        model.backward(iteration.batch)
        rule.update(model.step)
        path.append(model.x)
        batches.append(iteration.batch)
    rule.end()
    return np.array([*path, model.x]), batches, rule


def sync_equals_one_learner_on_the_joined_batch():
    alone = Regression()
    for iteration in range(ITERATIONS):
        alone.backward(*range(iteration * SIZE, (iteration + 1) * SIZE))
        alone.step()
    close(trained("sync")[0][-1], alone.x)
    close(trained("sync", node_size=1, rings=True)[0][-1], alone.x)


def sync_sends_during_the_backward_pass():
    model = Regression()
    rule = RULES["sync"](ProcessGroup(COMM), Learner(model))
    rule.begin()
    model.backward(RANK)
    assert not rule.unsent
    rule.update(model.step)


def d1d_follows_its_formula():
    xs = np.ones((SIZE, WIDTH))
    for iteration, ours in enumerate(trained("d1d")[0][:-1]):
        xs = xs.mean(0) - RATE * np.array(
            [gradient(x, iteration * SIZE + r) for r, x in enumerate(xs)]
        )
        close(ours, xs[RANK])


def gtc_sends_or_keeps_every_step():
    path, batches, rule = trained("gtc")
    steps = -RATE * sum(gradient(x, batch) for x, batch in zip([np.ones(WIDTH), *path], batches))
    quanta = (steps - rule.residual) / rule.threshold
    assert quanta.round().any()
    close(quanta, quanta.round())
    close(path[-1], 1 + np.mean(rule.group.gather(quanta), 0) * rule.threshold)


def bmuf_follows_its_formula_and_without_momentum_averages():
    for momentum in 1 - SIZE**-0.5, 0:
        model, move, start = np.ones(WIDTH), 0, np.ones(WIDTH)
        for block in np.split(
            np.arange(ITERATIONS), range(bmuf.LOCAL_STEPS, ITERATIONS, bmuf.LOCAL_STEPS)
        ):
            xs = np.tile(start, (SIZE, 1))
            for iteration in block:
                xs -= RATE * np.array([gradient(x, iteration * SIZE + r) for r, x in enumerate(xs)])
            move = momentum * move + xs.mean(0) - start
            model = model + move
            start = model + momentum * move
        ours = trained("bmuf", **({} if momentum else {"momentum": 0}))[0][-1]
        close(ours, model if momentum else xs.mean(0))


def two_tier_reduces_to_each_at_the_extremes():
    close(trained("two-tier")[0], trained("gtc")[0])
    close(trained("two-tier", node_size=1)[0], trained("bmuf")[0])
    path, _, rule = trained("two-tier", node_size=2)
    close(rule.momentum, 1 - (-(-SIZE // 2)) ** -0.5)
    assert_array_equal(path, rule.group.node.gather(path)[0])
    assert_array_equal(path[-1], rule.group.gather(path[-1])[0])


def gossip_keeps_the_sum_and_mixes():
    for name in "adpsgd", "rand":
        model, group, moved = Regression(float(RANK)), ProcessGroup(COMM), 0
        rule = RULES[name](group, Learner(model))
        for iteration in rule.iterations(0, 60 * SIZE):
            rule.begin()
            model.backward(iteration.batch)
            for part in model.parts:
                part.grad.fill_(1e-3 * RANK)
            time.sleep(0.002)
            rule.update(model.step)
            moved -= RATE * 1e-3 * RANK
        rule.end()
        xs = np.array(group.gather(model.x))
        close(xs.sum(0), sum(range(SIZE)) + sum(group.gather(moved)))
        assert np.ptp(xs) < 0.1 and group.traffic["exchanges"]


def gossip_on_a_gpu_copies_the_weights_seldom_unless_training_is_short():
    for each, period in (60, 1), (600, 10):
        with patch.dict(adpsgd.LOCAL_STEPS, cpu=adpsgd.LOCAL_STEPS["cuda"]):
            rule = RULES["adpsgd"](ProcessGroup(COMM), Learner(model := Regression(float(RANK))))
        steps, add = 0, rule.weights.add
        with patch.object(rule.weights, "add", side_effect=add) as copies:
            for _ in rule.iterations(0, each * SIZE):
                rule.begin()
                rule.update(lambda model=model: [part.data.add_(1) for part in model.parts])
                steps += 1
        rule.end()
        assert copies.call_count == steps // period
        close(sum(rule.group.gather(model.x)), sum(range(SIZE)) + each * SIZE)


def gossip_does_not_wait_for_a_stuck_rank():
    """Each rank in turn stays in its first step until all others have taken their last."""
    for name in "adpsgd", "rand":
        for stuck in range(SIZE):
            group, others, batches = ProcessGroup(COMM), ProcessGroup(COMM.Dup()), []
            rule = RULES[name](group, Learner(Regression()))
            for iteration in rule.iterations(0, 5 * SIZE):
                rule.begin()
                batches.append(iteration.batch)
                for _ in range((len(batches) == 1) * (1 + (stuck == RANK))):
                    others.barrier()
                rule.update(lambda: None)
            if stuck != RANK:
                others.barrier()
            rule.end()
            everyones = group.gather(batches)
            assert len(everyones[stuck]) <= 2  # it had asked for the next
            assert sorted(np.concatenate(everyones)) == list(range(5 * SIZE))


def hadpsgd_keeps_a_nodes_learners_identical():
    path, _, rule = trained("hadpsgd", node_size=2)
    assert_array_equal(path, rule.node.gather(path)[0])
    assert rule.node.size == min(2, SIZE - RANK // 2 * 2)
    close(trained("hadpsgd")[0], trained("sync")[0])


def the_rings_equal_mpi_allreduce():
    for node_size in range(1, SIZE + 1):
        try:
            group = ProcessGroup(COMM, node_size=node_size, rings=True)
        except InputError:
            assert SIZE % node_size
            continue
        for length in 1, 7, 30_001:
            ours = np.random.default_rng(RANK).integers(-99, 99, length).astype(float)
            group.comm.Allreduce(ours, expected := np.empty(length))
            group.average(ours)
            assert_array_equal(ours, expected / SIZE)


def every_strategy_takes_each_batch_once_and_ends_in_a_consensus():
    for name in RULES:
        model, group, batches = Regression(), ProcessGroup(COMM, node_size=2), []
        model.register_buffer("running_mean", torch.tensor([float(RANK)]))
        strategy = DistributedStrategy(name, group)
        strategy.attach(model)
        for iteration in strategy.iterations(3, 64):
            model.zero_grad(set_to_none=False)
            if iteration.has_batch:
                model.backward(iteration.batch)
                batches.append(iteration.batch)
            strategy.update(model.step)
        ranks = strategy.finish().ranks
        assert sorted(np.concatenate(group.gather(batches))) == list(range(3, 64)), name
        assert ranks[RANK].steps == len(batches) and sum(rank.bytes for rank in ranks)
        assert_array_equal(model.x, group.gather(model.x)[0])
        assert np.linalg.norm(model.x) < 0.9 * WIDTH**0.5, name
        mean = np.average(range(SIZE), weights=[rank.steps for rank in ranks])
        assert_allclose(model.running_mean, mean, 1e-5)


def ranks_need_one_kind_of_device_and_one_float_type_to_share_gradients():
    def chosen(name, device):
        with patch.object(Device, "choose", return_value=device):
            return DistributedStrategy(name, ProcessGroup(COMM)).choose_device("auto", 1)

    own = Device("cpu", torch.bfloat16 if RANK else torch.float32)
    for name in RULES:
        shares = name in ("sync", "hadpsgd")
        assert chosen(name, own) == (Device("cpu", torch.float32) if shares else own)
    with pytest.raises(InputError, match="lack the GPU"):
        chosen("adpsgd", Device("cuda" if RANK else "cpu", torch.bfloat16))


def main(checks):
    """Starting a rank takes longer than all checks, so one launch serves every size of group."""
    global COMM, SIZE
    torch.set_num_threads(1)
    for SIZE in range(2, MPI.COMM_WORLD.size + 1):
        COMM = MPI.COMM_WORLD.Split(RANK < SIZE)
        for check in checks if RANK < SIZE else ():
            globals()[check]()
            ProcessGroup(COMM).barrier()
            if RANK == 0:
                print(f"{SIZE}:{check}", flush=True)
        ProcessGroup().barrier()


if __name__ == "__main__":
    main(sys.argv[1:])
