"""A graph takes a new stage, or several networks, with no change to anything else."""

import shutil
from dataclasses import dataclass, replace
from typing import Annotated

import numpy as np
import shapely

from mapmend.core.folder import RunFolder
from mapmend.core.records import Record
from mapmend.dags import Job, evaluate, run, status
from mapmend.dags.executor.stage import Halo, Stage
from mapmend.dags.graphs import modes
from mapmend.dags.graphs.rounds import Mapping
from mapmend.dags.stages.detection.predict import Predict, PredictRecord
from mapmend.dags.stages.detection.vectorise import Vectorise
from mapmend.dags.workflow import Result, Run
from mapmend.pipeline.mend.block import Policy

from support import read_metrics


class CountRecord(Record, frozen=True):
    detections: int


@dataclass(frozen=True, eq=False)
class Count(Stage[CountRecord]):
    detections: Annotated[Vectorise, Halo()]

    name, action, record_type = "count", "count detections", CountRecord

    def task(self, block):
        return CountRecord(detections=len(self.detections.store.read(block)))


@dataclass(frozen=True, eq=False)
class Average(Predict):
    members: Annotated[tuple[Predict, ...], Halo()]

    name = action = "average"

    def task(self, block):
        planes = [member.pixels.read(self.grid.box(block)) for member in self.members]
        self.pixels.write(block, np.mean(planes, axis=0).round())
        return PredictRecord()


def two_networks(job):
    """`modes.predict`, with a network for each half of the ground, and with `Count`."""
    [photo], shift, region = job.photos(job.trial), job.shift(None), job.trial.region
    west, south, east, north = region.teaching.bounds
    southern = shapely.box(west, south, east, (south + north) / 2)
    halves = {"-south": region.teaching & southern, "-north": region.teaching - southern}
    scopes = {n: replace(job.trial, region=replace(region, teaching=halves[n])) for n in halves}
    targets = {name: replace(job.prepare(photo, shift), scope=scopes[name]) for name in halves}
    networks = [job.network(targets[name], suffix=name) for name in halves]

    def average(scope):
        [photo] = job.photos(scope)
        first, second = (job.predict(scope, photo, network) for network in networks)
        return Average(
            scope, photo, first.network, (), first.precision, (first, second), device="cpu"
        )

    assess = job.assess(average(job.trial), shift)

    def mapping(scope, _):
        detections = job.detect(average(scope), assess)
        return Mapping((detections.photo,), detections, further=(Count(scope, detections),))

    return job.round([*targets.values()], networks, mapping(job.trial, Policy()), mapping)


def test_two_networks_and_a_new_stage_train_stream_heal_and_are_cleared_away(
    hamlet_file, hamlet, tmp_path, monkeypatch
):
    def titles():
        begun = []
        run(job, tmp_path, progress=lambda title, done, total: done or begun.append(title))
        return begun

    job = Job.load(hamlet_file, rounds=0, steps=3, sample_blocks=2, workers=1)
    with monkeypatch.context() as patch:
        patch.setattr(modes, "predict", two_networks)
        assert "Wave 1 of 1: count detections" in titles()
        weights = {path.read_bytes() for path in tmp_path.glob("models/*/round-1-*/*.safetensors")}
        assert len(weights) == 2 and evaluate(tmp_path, hamlet.truth)["buildings"]["f1"] > 0.8
        assert "Count detections" in [row["stage"] for row in status(tmp_path)["stages"]]

        stored = Run.open(RunFolder(tmp_path))
        [count] = Result(stored, stored.round(1)).mapping.further
        shutil.rmtree(count.folder)
        assert titles() == ["Count detections"]
        mapped = sum(sum(counts.values()) for counts in read_metrics(tmp_path)["map"].values())
        assert sum(record.detections for record in count.records()) == mapped
    titles()
    assert not [*tmp_path.glob("work/*-count-*"), *tmp_path.glob("work/*-average-*")]
