"""Finding a machine's GPUs without opening one, as a GPU may admit only one process."""

import ctypes
import logging
import os
import platform
import subprocess
import sys
import warnings
from contextlib import suppress
from functools import cache
from pathlib import Path

from ..core.errors import InputError

ABSENT = 34, 100
"""What `cuInit` returns where the library is only a stub, and where no GPU is visible."""
AMD_DRIVER = Path("/dev/kfd")
OR_THE_CPU = "or use the CPU: `--device cpu`, or an empty CUDA_VISIBLE_DEVICES."
TRIAL = "from mapmend.models.device import main; main()"
log = logging.getLogger("mapmend")


def gpu_kind() -> str:
    """Return PyTorch's name for this machine's kind of GPU. It calls AMD's `cuda` too."""
    return "mps" if (sys.platform, platform.machine()) == ("darwin", "arm64") else "cuda"


def may_have_gpu(device: str) -> bool:
    """Return whether a job's `device` may mean a GPU here. It takes no time, and refuses none."""
    with suppress(InputError):
        if device == "auto":
            return gpu_kind() == "mps" or AMD_DRIVER.exists() or bool(_driver_version())
    return device != "cpu"


def gpus(device: str = "auto") -> int:
    """Return how many of this machine's GPUs a job may use.

    Args:
        device: The job's: `auto`, `cpu`, `cuda` or `mps`.

    Raises:
        InputError: If it names a kind of GPU that is not here, or if NVIDIA's driver is broken or
            too old for this PyTorch.
    """
    found = _count() if device in ("auto", gpu_kind()) else 0
    if not found and device not in ("auto", "cpu"):
        raise InputError(
            f"PyTorch finds no {device.upper()} device here. Use `--device cpu` or `auto`."
        )
    return found


def try_gpu() -> str:
    """Return the first GPU's name and float type, once a process of its own has computed there.

    Raises:
        InputError: If the GPU does not work.
    """
    done = subprocess.run([sys.executable, "-Pc", TRIAL], capture_output=True, errors="replace")
    if done.returncode:
        crash = f"PyTorch crashes on the GPU. Install another build, {OR_THE_CPU}"
        raise InputError(done.stderr.strip().rpartition("\n")[2] or crash)
    return done.stdout.strip().rpartition("\n")[2]


def visibility_variable() -> str:
    """Return the environment variable that lists the GPUs which a process may see."""
    return "HIP_VISIBLE_DEVICES" if "HIP_VISIBLE_DEVICES" in os.environ else "CUDA_VISIBLE_DEVICES"


def visible_gpus() -> tuple[str, str | None]:
    """Return a value that is equal in the processes of a machine that see the same GPUs.

    Where Slurm confines each task to a GPU of its own, all tasks call theirs 0.
    """
    import torch

    first = torch.cuda.get_device_properties(0).uuid if gpu_kind() == "cuda" else ""
    return str(first), os.environ.get(visibility_variable())


@cache
def _count() -> int:
    """Return the number of GPUs that PyTorch can open. It is slow to import, so is asked last."""
    driver = _driver_version()
    if not may_have_gpu("auto"):
        return 0
    import torch

    if gpu_kind() == "mps":
        return int(torch.backends.mps.is_available())
    with warnings.catch_warnings(action="ignore"):
        if torch.cuda.is_available():
            return torch.cuda.device_count()
    if driver and torch.version.cuda:
        raise InputError(
            f"PyTorch {torch.__version__}, built for CUDA {torch.version.cuda}, cannot open the "
            f"GPU, whose driver supports CUDA {driver}. Update the driver, install a PyTorch built "
            f"for CUDA {driver} or older, {OR_THE_CPU}"
        )
    if driver:
        log.warning(
            "There is an NVIDIA GPU, but PyTorch %s is built without CUDA and cannot use it. "
            "Install a CUDA build to change that.",
            torch.__version__,
        )
    return 0


def _driver_version() -> str | None:
    """Return the newest CUDA that the driver supports, such as `12.4`; None if it shows no GPU."""
    try:
        driver = ctypes.CDLL("nvcuda" if sys.platform == "win32" else "libcuda.so.1")
    except OSError:
        return None
    if (code := driver.cuInit(0)) in ABSENT:
        return None
    if code:
        raise InputError(
            f"NVIDIA's driver is installed but does not start (CUDA error {code}). "
            f"Repair it, starting from what `nvidia-smi` says, {OR_THE_CPU}"
        )
    version = ctypes.c_int()
    driver.cuDriverGetVersion(ctypes.pointer(version))
    return f"{version.value // 1000}.{version.value % 1000 // 10}"
