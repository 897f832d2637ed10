"""What a worker does for one block: open its inputs, write its result, return a few numbers."""

import time
from dataclasses import replace

import numpy as np
import pandas as pd

from ..models.inference import windows as inference
from ..models.inference.engines import engine
from ..models.training.sampler import centres
from ..pipeline import targets as lessons
from ..pipeline.align import offsets as lattice
from ..pipeline.align import shift
from ..pipeline.exports.finished import LAYERS, part
from ..pipeline.exports.geojson import write_lines
from ..pipeline.exports.properties import to_geojson
from ..pipeline.mend import block as mend
from ..pipeline.mend import reliability
from ..pipeline.mend.junctions import with_junctions
from ..pipeline.vectorise.detections import vectorise
from ..tiling.grid import WINDOW, Block
from ..tiling.imagery.mosaic import mosaic
from ..tiling.labels.partition import partition
from ..tiling.stores import shifted
from .executor.cluster import Record
from .workflow import Round, Run

CALIBRATED_BLOCKS = 64


def tile_imagery(run: Run, block: Block) -> Record:
    plan = run.plan
    near = plan.grid.polygon(plan.grid.box(block).pad(WINDOW))
    numbers = np.sort(plan.scene_tree.query(near))
    scenes, ground = [plan.scenes[number] for number in numbers], plan.surroundings & near
    image, source = mosaic(scenes, plan.bundle.bands, plan.grid, block, ground, plan.job)
    if pixels := np.count_nonzero(image[0]):
        run.image.write(block, image)
        run.image.write_overviews(block, image, image[0] > 0)
        run.source.write(block, np.r_[0, numbers + 1][source])
    return {"pixels": int(pixels)}


def tile_labels(run: Run, _: None) -> Record:
    return partition(run.plan.label_files, run.plan.area, run.plan.train_area, run.given)


def match_edges(run: Run, block: Block) -> Record:
    labels = run.given.around(block)
    return {"peaks": shift.edge_peaks(labels[labels.inside], run.image, block).tolist()}


def prepare(round: Round, block: Block) -> Record:
    run, before = round.run, round.previous
    plan, box = run.plan, run.plan.grid.box(block)
    halo = plan.grid.pixels(lessons.MAPPED_WITHIN_M)
    labels = (before.mended if before else run.given).around(block, halo)
    labels = labels[labels.inside]
    if not before:
        labels = shifted(labels, run.shift)
    target, weight = lessons.lesson(labels, plan.bundle.classes, run.image, block, plan.train_area)
    if before:
        weight &= ~lessons.unknown(labels, target, before.seen, before.lattice, box)
    planes = map(lessons.packed, (target, *lessons.hold_out(weight, plan.grid, box)))
    arrays = dict(zip(("target", "weight", "validation"), planes))
    cells = {name: centres(arrays["target"], arrays[name]) for name in ("weight", "validation")}
    arrays |= {f"{name}-centres": np.concatenate(sorts) for name, sorts in cells.items()}
    if weight.any():
        for name, array in arrays.items():
            replace(round.lesson(name), dtype=array.dtype.name).write(block, array)
    return {name: [*map(len, sorts)] for name, sorts in cells.items()}


def predict(round: Round, block: Block) -> Record:
    run, job, box = round.run, round.run.plan.job, round.run.plan.grid.box(block)
    if not run.image.path(block).exists():
        return {}
    image = run.image.read(box.pad(inference.MARGIN))
    network, started = engine(round.model, job.device, job.precision), time.monotonic()
    seen = inference.predict(network, image, WINDOW)
    record: Record = {"network_seconds": time.monotonic() - started}
    round.seen.write(block, seen)
    round.seen.write_overviews(block, seen, np.ones(box.shape, bool))
    if not run.plan.steps:
        return record
    target, held = (round.lesson(name).read(box) for name in ("target", "validation"))
    return record | lessons.agreement(seen, target, held, round.bundle)


def trace(round: Round, block: Block) -> Record:
    plan = round.run.plan
    area = plan.area if round.whole else plan.train_area
    found = vectorise(round.run.image, round.seen, block, round.bundle, area)
    round.found.write(block, found)
    return {"features": len(found)}


def vote(round: Round, block: Block) -> Record:
    run = round.run
    labels = run.given.around(block, run.plan.grid.pixels(shift.REACH_M))
    labels = labels[labels.inside | round.whole]
    labels = shifted(labels, run.shift)
    votes = lattice.vote(
        labels, run.image, round.seen, block, round.bundle, run.plan.train_area, run.plan.area
    )
    round.votes.write(block, votes)
    return {}


def align(round: Round, block: Block) -> Record:
    round.lattice.nodes.write(block, lattice.pool(round.votes, block, round.run.plan.train_area))
    return {}


def mend_block(round: Round, block: Block) -> Record:
    run, halo = round.run, round.run.plan.grid.pixels(mend.HALO_M)
    given = run.given.around(block, max(halo, run.plan.grid.block_size // 2))
    features = mend.mend(
        given[given.inside | round.whole],
        round.found.around(block, halo),
        block,
        run.image,
        round.seen,
        round.lattice,
        round.bundle,
        round.moves,
    )
    round.mended.write(block, features)
    before = round.previous.mended.around(block) if round.previous else None
    return mend.tally(features[features.home], before)


def calibrate(round: Round, _: None) -> Record:
    run, rows = round.run, []
    round = Round(run, round.number, everywhere=not run.plan.job.rounds)
    held, blocks = Round(run, 1).lesson("validation"), run.plan.train_blocks
    for block in blocks[:: len(blocks) // CALIBRATED_BLOCKS + 1]:
        labels = (round.mended if run.plan.job.rounds else run.given).around(block)
        given = labels.status != "added" if run.plan.job.rounds else labels.inside
        rows.append(reliability.examples(round.found.read(block), labels[given], held))
    return {"fits": reliability.calibrate(pd.concat(rows))}


def export_block(round: Round, block: Block) -> Record:
    run, job = round.run, round.run.plan.job
    if job.rounds:
        features = round.mended.read(block)
        features = with_junctions(features[features.home], round.mended)
        features = mend.conclude(features, job.moved_over_m)
    else:
        features = round.found.read(block)
    features = reliability.calibrated(features, round.odds)
    layers: dict[str, list[Record]] = {name: [] for name in LAYERS}
    for kind, feature in zip(features.kind, to_geojson(features, run.source, run.plan.scenes)):
        layers[f"{kind}s"].append(feature)
        if job.rounds and feature["properties"]["status"] != "kept":
            properties = {"class": kind} | feature["properties"]
            layers["changes"].append(feature | {"properties": properties})
    for name, members in layers.items():
        write_lines(part(round.exported, name, block), members)
    return {}
