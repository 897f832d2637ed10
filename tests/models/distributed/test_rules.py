import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

PROGRAM = Path(__file__).with_name("invariants.py")
CHECKS = re.findall(r"^def (\w+)\(\):", PROGRAM.read_text(), re.M)
RANKS = 2, 3, 4, 5


@pytest.fixture(scope="module")
def checked():
    from mapmend.dags.executor.mpi import mpiexec

    command = mpiexec(), "-n", str(max(RANKS)), sys.executable, "-m", "mpi4py", PROGRAM, *CHECKS
    return subprocess.run(command, capture_output=True, text=True, timeout=200)


@pytest.mark.slow
@pytest.mark.parametrize("check", CHECKS)
@pytest.mark.parametrize("ranks", RANKS)
def test_on_real_ranks(checked, ranks, check):
    assert f"{ranks}:{check}" in checked.stdout.split(), checked.stderr


@pytest.fixture
def rules(monkeypatch):
    monkeypatch.setattr("mpi4py.rc.initialize", False)  # this process is no rank
    from mapmend.models.distributed.rules.adpsgd import Gossip
    from mapmend.models.distributed.rules.rand import RandomGossip

    return Gossip, RandomGossip


@pytest.mark.parametrize("size", [12, 15, 32])
def test_the_shuffled_ring_mixes_faster(rules, size):
    def spread(rule):
        x = np.eye(size)
        for number in range(12):
            for rank in range(0, size, 2):
                pair = [rank, rule.partner(rank, size, number)]
                x[pair] = x[pair].mean(0)
        return np.linalg.norm(x - 1 / size)

    fixed, shuffled = map(spread, rules)
    assert shuffled < fixed / 3


def test_no_wait_can_come_round(rules):
    for rule, size, number in ((r, s, n) for r in rules for s in range(2, 12) for n in range(9)):
        for rank in range(0, size, 2):
            partner = rule.partner(rank, size, number)
            assert partner % 2 == 1 or (partner == 0 != rank and size % 2 == 1)
