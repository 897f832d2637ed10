import os
from types import SimpleNamespace

import psutil
import pytest
import torch

from mapmend.models.training.threads import FreeCores, _clocks


def test_threads_follow_the_free_cores_up_to_their_first_number(monkeypatch):
    threads, seen = [4], []
    clocks = iter([(0, 0), (0.5, 0.5), (1, 2.9), (2, 3.4), (3, 11.4), (4, 13.6)])
    monkeypatch.setattr("mapmend.models.training.threads._clocks", lambda: next(clocks))
    monkeypatch.setattr(torch, "get_num_threads", lambda: threads[-1])
    monkeypatch.setattr(torch, "set_num_threads", threads.append)
    with FreeCores() as cores:
        for _ in range(5):
            cores.follow()
            seen.append(threads[-1])
    assert seen == [4, 3, 1, 4, 2] and threads[-1] == 4


@pytest.mark.skipif(not hasattr(os, "sched_getaffinity"), reason="No core can be ruled out.")
def test_an_idle_core_that_is_not_ours_is_not_free(monkeypatch):
    ours = os.sched_getaffinity(0)
    cores = [SimpleNamespace(idle=0 if core in ours else 1e9) for core in range(max(ours) + 9)]
    monkeypatch.setattr(psutil, "cpu_times", lambda percpu: cores)
    assert _clocks()[1] < 1e9
