"""Choosing a device, with NVIDIA's driver and torch's view of it mocked."""

import ctypes
import os
import warnings
from types import SimpleNamespace

import pytest
import torch

from mapmend.core.errors import InputError
from mapmend.models import gpus
from mapmend.models.device import Device
from mapmend.models.inference.engines import fastest_precision


@pytest.fixture
def machine(monkeypatch):
    """Two V100s that work, until a test changes that."""
    state = SimpleNamespace(init=0, is_available=True, error=None, selected=None)
    ones = torch.ones

    def version(pointer):
        pointer.contents.value = 12040

    def is_available():
        if not state.is_available:
            warnings.warn("CUDA initialization: The NVIDIA driver is too old", stacklevel=1)
        return state.is_available

    def ones_on_gpu(*shape, device):
        if state.error:
            warnings.warn("Found GPU0 ...\nPlease follow the instructions", stacklevel=1)
            raise RuntimeError(f"CUDA error: {state.error}\nFor debugging consider ...")
        return ones(shape)

    driver = SimpleNamespace(cuInit=lambda _: state.init, cuDriverGetVersion=version)
    monkeypatch.setattr(
        gpus, "ctypes", SimpleNamespace(**vars(ctypes) | {"CDLL": lambda _: driver})
    )
    monkeypatch.setattr(torch.version, "cuda", "13.0")
    monkeypatch.setattr(torch, "ones", ones_on_gpu)
    for name, function in {
        "is_available": is_available,
        "device_count": lambda: 2,
        "set_device": lambda number: setattr(state, "selected", number),
        "is_bf16_supported": lambda including_emulation: including_emulation,
        "get_device_name": lambda: "Tesla V100",
        "get_device_capability": lambda: (7, 0),
        "get_arch_list": lambda: ["sm_75", "sm_90"],
    }.items():
        monkeypatch.setattr(torch.cuda, name, function)
    monkeypatch.setattr(os, "environ", dict(os.environ))
    cudnn, was_tf32 = torch.backends.cudnn, torch.backends.cudnn.allow_tf32
    gpus._count.cache_clear()
    yield state
    gpus._count.cache_clear()
    torch.use_deterministic_algorithms(False)
    cudnn.deterministic, cudnn.allow_tf32 = False, was_tf32


def test_a_rank_takes_its_own_gpu(machine):
    assert str(Device.choose("auto", gpu=1)) == "cuda (Tesla V100), float32"
    Device.choose("auto")  # as when it goes on to predict
    assert machine.selected == 1


def test_a_gpu_adds_in_a_fixed_order_and_float32_is_not_tf32(machine):
    Device.choose("cuda")
    assert torch.are_deterministic_algorithms_enabled() and torch.backends.cudnn.deterministic
    assert not (torch.backends.cudnn.allow_tf32 or torch.backends.cuda.matmul.allow_tf32)


def test_an_amd_gpu_both_trains_and_predicts(machine, monkeypatch, tmp_path):
    machine.init = 100
    monkeypatch.setattr(torch.version, "cuda", None)
    assert fastest_precision("resnet18", "auto") == "int8"
    gpus._count.cache_clear()
    monkeypatch.setattr(gpus, "AMD_DRIVER", tmp_path)
    assert Device.choose("auto").name == "cuda" and gpus.gpus() == 2
    assert fastest_precision("resnet18", "auto") == "float32"


def test_apple_silicon_gets_mps(machine, monkeypatch):
    machine.init = 100
    monkeypatch.setattr(gpus, "sys", SimpleNamespace(platform="darwin"))
    monkeypatch.setattr(gpus.platform, "machine", lambda: "arm64")
    monkeypatch.setattr(torch.backends.mps, "is_available", lambda: True)
    assert str(Device.choose("auto")) == str(Device.choose("mps")) == "mps, float32"
    with pytest.raises(InputError, match="no CUDA device"):
        Device.choose("cuda")


@pytest.mark.parametrize(
    ("program", "words"),
    [("import sys; sys.exit('A warning\\nNo kernels.')", "^No kernels.$"), ("exit(9)", "crashes")],
)
def test_a_gpu_that_fails_its_trial_is_refused_in_one_line(monkeypatch, program, words):
    monkeypatch.setattr(gpus, "TRIAL", program)
    with pytest.raises(InputError, match=words):
        gpus.try_gpu()


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("name", ["auto", "cuda"])
@pytest.mark.parametrize(
    ("fault", "words"),
    [
        ({"error": "no kernel image is available"}, r"no kernels for the Tesla V100 \(sm_70\)"),
        ({"error": "out of memory"}, "cannot compute on the GPU: CUDA error: out of memory. Check"),
        ({"is_available": False}, "built for CUDA 13.0.* driver supports CUDA 12.4. Update"),
        ({"init": 803}, r"does not start \(CUDA error 803\)"),
    ],
)
def test_a_gpu_that_does_not_work_is_refused_in_one_line(machine, name, fault, words):
    vars(machine).update(fault)
    for use in lambda: Device.choose(name), lambda: fastest_precision("resnet18", name):
        with pytest.raises(InputError, match=words) as refusal:
            use()
        assert "\n" not in str(refusal.value) and "`--device cpu`" in str(refusal.value)
    assert Device.choose("cpu").name == "cpu"


@pytest.mark.parametrize("code", [34, 100])
def test_a_driver_without_a_gpu_leaves_the_cpu(machine, code):
    machine.init = code
    assert Device.choose("auto").name == "cpu"
    with pytest.raises(InputError, match="no CUDA device"):
        Device.choose("cuda")


def test_a_pytorch_without_cuda_says_once_that_a_gpu_is_idle(machine, monkeypatch):
    said = []
    monkeypatch.setattr(torch.version, "cuda", None)
    machine.is_available = False
    monkeypatch.setattr(gpus.log, "warning", lambda words, *_: said.append(words))
    assert Device.choose("auto").name == Device.choose("auto").name == "cpu"
    assert len(said) == 1 and "built without CUDA" in said[0]
