"""The public surface. A name is added here when it is released, and is never taken away."""

import importlib
import inspect
from pathlib import Path

import click
import pytest
from changed import changed_view, exported, written

import mapmend.dags
from mapmend.cli.main import cli
from mapmend.dags import Job
from mapmend.pipeline.metrics import Metrics
from mapmend.preview.server.routes import Routes

from support import read_map

CLUSTER = "--workers --scheduler"
RANKS = "--ranks --strategy --node-size --allreduce"
PLACE = "--imagery --out --area --year --block-size --device --precision --bands --nodata"
JOB = f"""{PLACE} {RANKS} {CLUSTER} --labels --train-area --config --resolution --preset --steps
    --rounds --move --no-move --seed --model --paired --unpaired --init --encoder-weights
    --layer --id-column --trust --replace --add-above --reshape --no-reshape"""
COMMANDS = {
    "demo": "--out",
    "run": JOB,
    "plan": JOB,
    "tile": f"folder {CLUSTER}",
    "train": f"folder --device {RANKS}",
    "mend": f"folder --device {CLUSTER}",
    "resume": f"folder --device {RANKS} {CLUSTER}",
    "search": f"folder --trials --steps --max-cost --proxy --device {CLUSTER}",
    "export": f"""folder --format --crs --status --min-confidence --routine --annotate
        --unreviewed --column --credit --device {CLUSTER}""",
    "apply": "folder target --dry-run --unreviewed --routine",
    "serve": "folder --port --host --open --no-open",
    "predict": f"bundle {PLACE} {CLUSTER}",
    "status": "folder --json",
    "evaluate": "predicted truth --area --json",
}
CHOICES = {
    "--preset": "quick default best",
    "--model": "unet cyclegan",
    "--device": "auto cpu cuda",
    "--precision": "auto float32",
    "--allreduce": "mpi rings",
    "--format": """geojson gpkg parquet pmtiles editor maproulette grid qgis osm
        mended-gpkg mended-gdb edits-gpkg edits-gdb""",
    "--trust": "photo map",
    "--status": "kept moved added unseen",
}
STRATEGIES = "adpsgd rand d1d hadpsgd sync gtc bmuf two-tier"
JOB_KEYS = """stac_url token_url overpass_url geofabrik_url nominatim_url overpass_km2 cache imagery
    labels area train_area year resolution block_size preset steps rounds seed init model paired
    encoder encoder_weights widths move moved_over_m device precision ranks strategy node_size
    allreduce layer id_column bands nodata workers scheduler trust add_above reshape"""
ROUTES = """/ /tiles/{layer}.json /tiles/{layer}/{address:path} /report.html /page /page/state
    /page/feature/{layer} /page/queue/{start:int} /page/review"""
METRICS = """version result job attribution labels_date grid area_km2 scenes given skipped
    common_shift rounds calibration stopped map review moves_applied routine_moves changes
    learned_nothing warnings review_bytes precision"""
PROPERTIES = "status confidence dx_m dy_m scene imagery_date tags"
LAYERS = {
    "buildings": f"{PROPERTIES} area_m2",
    "roads": f"{PROPERTIES} length_m width_m",
    "changes": f"{PROPERTIES} class routine area_m2 length_m width_m",
}
PROPOSALS = {
    "candidates": "id class confidence area_m2 length_m",
    "reshapes": "id class replaces kind confidence area_m2",
    "buildings": "reason reshaped",
}
MODULES = {
    "mapmend": "InputError Job MapmendError evaluate predict run status",
    "mapmend.dags": "InputError Job MapmendError evaluate predict run status",
    "mapmend.core.errors": "InputError MapmendError",
}
ARGUMENTS = {
    "run": "job out progress",
    "predict": "bundle out progress settings",
    "evaluate": "predicted truth area",
    "status": "out",
}


def words(text):
    return set(text.split())


@pytest.mark.parametrize("name", COMMANDS)
def test_a_command_keeps_its_flags_and_their_choices(name):
    parameters = cli.commands[name].params
    flags = {flag for one in parameters for flag in one.opts + one.secondary_opts}
    assert flags >= words(COMMANDS[name])
    for one in (one for one in parameters if isinstance(one.type, click.Choice)):
        assert {*one.type.choices} >= words(CHOICES.get(one.opts[0], ""))


def test_a_job_keeps_its_keys():
    assert Job.model_fields.keys() >= words(JOB_KEYS)
    assert all(Job(imagery="a", strategy=name).strategy == name for name in words(STRATEGIES))


def test_the_server_keeps_its_routes():
    assert {route.path for route in Routes(None, None).table()} >= words(ROUTES)


def test_the_outputs_keep_their_properties(finished):
    assert Metrics.model_fields.keys() >= words(METRICS)
    for layer, properties in LAYERS.items():
        assert {*read_map(finished, layer)} >= words(properties)  # its index is `id`


def test_the_proposals_keep_their_properties(tmp_path):
    layers = written(exported(changed_view(tmp_path), takes_reshapes=True))
    for layer, properties in PROPOSALS.items():
        features = layers[layer].values()
        assert {name for feature in features for name in feature["properties"]} >= words(properties)


def test_python_keeps_its_names_their_modules_and_their_arguments():
    assert {*mapmend.dags.__all__} >= words(MODULES["mapmend.dags"])
    for module, names in MODULES.items():
        for name in words(names):
            assert getattr(importlib.import_module(module), name) is getattr(mapmend.dags, name)
    for name, arguments in ARGUMENTS.items():
        now = [*inspect.signature(getattr(mapmend.dags, name)).parameters]
        assert [one for one in now if one in words(arguments)] == arguments.split()
    assert Job(imagery=Path("a")).replace(seed=1).seed == 1 and callable(Job.load)
