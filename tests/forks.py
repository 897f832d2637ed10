"""Processes that are forked from one that has done the imports, which take seconds."""

import gc
import multiprocessing
import os
import signal
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from multiprocessing import forkserver

import dask
import psutil

PRELOADED = [
    "distributed",
    "mapmend.cli.main",
    "mapmend.dags.commands",
    "mapmend.models.networks.factory",
    "mapmend.models.training.loop",
    "mapmend.preview.serve",
    "pytest",
    *("scipy.fft", "scipy.ndimage", "scipy.optimize", "scipy.sparse.csgraph", "scipy.spatial"),
    *("skimage.morphology", "skimage.segmentation"),
]


def context():
    """The `multiprocessing` context whose processes begin with `PRELOADED` imported."""
    forkserver.set_forkserver_preload(PRELOADED)
    forkserver.ensure_running()
    return multiprocessing.get_context("forkserver")


def of_workers():
    """A context in which the Dask workers that start are such processes."""
    context()
    return dask.config.set({"distributed.worker.multiprocessing-method": "forkserver"})


class Command(psutil.Process):
    """The command line in a process and a session of its own, with the interface of `Popen`.

    It has the environment and the working folder of the moment. A library that reads a variable
    only while it is imported does not see a change in it.
    """

    def __init__(self, arguments, text=True):
        readers, writers = zip(*(multiprocessing.Pipe(duplex=False) for _ in range(2)))
        state = [*map(str, arguments)], dict(os.environ), writers
        self._child = context().Process(target=_main, args=state)
        self._child.start()
        self.stdout, self.stderr = (
            os.fdopen(os.dup(reader.fileno()), "r" if text else "rb") for reader in readers
        )
        for end in readers + writers:
            end.close()
        super().__init__(self._child.pid)

    @property
    def returncode(self):
        return self._child.exitcode

    def communicate(self, timeout=500):
        """The rest of the output and of the error output, once the command has ended."""
        with self.stdout, self.stderr, ThreadPoolExecutor(2) as threads:
            try:
                said = threads.map(
                    lambda pipe: pipe.read(), (self.stdout, self.stderr), timeout=timeout
                )
                output, errors = said
            except BaseException:
                with suppress(ProcessLookupError):
                    os.killpg(self.pid, signal.SIGKILL)
                raise
        self._child.join()
        return output, errors


def _main(arguments, environment, pipes):
    from mapmend.cli.main import main

    gc.freeze()  # or the collector would touch, and so copy, every page of the imports
    os.setsid()
    os.environ.clear()
    os.environ.update(environment)
    for number, pipe in enumerate(pipes, 1):
        os.dup2(pipe.fileno(), number)
        pipe.close()
    sys.stdout, sys.stderr = os.fdopen(1, "w"), os.fdopen(2, "w", 1, errors="backslashreplace")
    sys.argv = arguments
    main()
