"""Gives every Python that starts with this folder on its path GPUs in exclusive-process mode.

`PRETEND_GPUS` names a folder with a file for each. To open a GPU is to lock its file until the
process ends, and to write the process's id into it. The CPU does the arithmetic.
"""

import fcntl
import os
import sys
from importlib.machinery import PathFinder
from pathlib import Path

held = {}


def visible():
    folder = Path(os.environ["PRETEND_GPUS"])
    names = os.environ.get("CUDA_VISIBLE_DEVICES")
    return [folder / name for name in names.split(",")] if names else sorted(folder.iterdir())


def patch_gpus(module):
    module._count = lambda: len(visible())
    module._driver_version = lambda: "13.0"
    module.visible_gpus = lambda: tuple(visible())


def patch_device(module):
    def open_cuda(gpu):
        path = next(iter(held), visible()[0]) if gpu is None else visible()[gpu]
        if path not in held:
            held[path] = file = path.open("a")
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
            print(os.getpid(), file=file, flush=True)
        return module.Device("cpu", module.torch.float32)

    module._open_cuda = open_cuda


class Patcher(PathFinder):
    @classmethod
    def find_spec(cls, name, path=None, target=None):
        patch = {"mapmend.models.gpus": patch_gpus, "mapmend.models.device": patch_device}.get(name)
        if not patch:
            return None
        spec = super().find_spec(name, path, target)
        execute = spec.loader.exec_module
        spec.loader.exec_module = lambda module: (execute(module), patch(module))
        return spec


sys.meta_path.insert(0, Patcher)
