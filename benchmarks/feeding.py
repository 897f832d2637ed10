"""Feeding a GPU, as far as a CPU can show: crops a second, and what larger batches cost."""

import os
import shutil
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from unittest.mock import patch

from mapmend.core.folder import RunFolder
from mapmend.core.memory import keep_freed_memory
from mapmend.dags import commands
from mapmend.dags.stages.train import crop_sampler
from mapmend.dags.workflow import Run
from mapmend.models.crops import BATCH, BatchShape
from mapmend.models.training.augmentation import Augmentation
from mapmend.models.training.feed import SHAPES
from mapmend.models.training.sampler import Sample, Sampler

from harness import Bench, main, scores, show

SECONDS = 1
COPIES = 40


def _rate(draw: Callable[[int], object], steps: int) -> int:
    """Crops of 96 pixels, or as many pixels, in a second of CPU time, once the files are warm."""
    for first in 0, 10**6:
        started, drawn = time.process_time(), 0
        while (seconds := time.process_time() - started) < SECONDS:
            draw(first + drawn)
            drawn += 1
    return round(drawn * steps * BATCH / seconds)


def _linked(sample: Sample, folder: Path) -> Sample:
    """The same block under other names, which a sampler must open anew."""
    folder.mkdir(exist_ok=True)
    for path in sample[:4]:
        os.link(path, folder / path.name)
    return Sample(*(folder / path.name for path in sample[:4]), sample.cells)


def crops(bench: Bench) -> None:
    """What one core cuts for a GPU, at three batch shapes, and what it augments for itself."""
    keep_freed_memory()  # as training does
    first = Run.open(RunFolder(bench.tiled_glendale("feeding"))).round(1)
    own = crop_sampler(first.targets, first.plan.recipe, "weight")
    with TemporaryDirectory(dir=bench.out) as links:
        many = [_linked(s, Path(links, str(n))) for n in range(COPIES) for s in own.samples]
        for samples in own.samples, many:
            for augmentation in Augmentation.NONE, Augmentation.AFFINE:
                sampler = Sampler(samples, own.outputs, augmentation)
                figures = {
                    f"{shape.crops}x{shape.side}": _rate(
                        partial(sampler.windows, shape), shape.steps
                    )
                    for shape in SHAPES[::2]
                }
                title = f"{len(samples)} blocks, {augmentation.value}"
                show(title, figures | {"on_cpu": _rate(sampler.batch, 1)})


def shapes(bench: Bench) -> None:
    """Glendale's `default` steps in other batches, as `--options '64x96 16x192'` names them."""
    place = bench.data / "glendale"
    check = "--imagery", place / "naip_2022.tif", "--area", place / "check.geojson"
    for name in bench.options or ("16x96", "64x96", "16x192"):
        folder = shutil.copytree(
            bench.tiled_glendale("feeding"), bench.out / f"shape-{name}", dirs_exist_ok=True
        )
        shape = BatchShape(*map(int, name.split("x")))
        with patch("mapmend.models.training.loop.choose_shape", return_value=shape):
            commands.train(folder)
        [model] = folder.glob("models/*/round-1")
        seen, _ = bench.mapmend(f"{folder.name}-check", "predict", model, *check, "--workers", 1)
        show(name, scores(seen, place, place / "check.geojson"))


if __name__ == "__main__":
    main(__doc__, crops, shapes)
