import json
import os
import shutil
import signal
import subprocess
from pathlib import Path

import geopandas as gpd
import pytest
from distributed import LocalCluster
from hypothesis import settings

from services import Services
from support import MARKUP, mapmend

os.environ["OMP_NUM_THREADS"] = "1"  # weights are the same bytes only at the same number of threads
os.environ["HF_ENDPOINT"] = "http://127.0.0.1:9"  # no test may reach a model hub
for service in "STAC", "TOKEN", "OVERPASS", "GEOFABRIK", "NOMINATIM":  # nor any other service
    os.environ[f"MAPMEND_{service}_URL"] = "http://127.0.0.1:9"
signal.signal(signal.SIGINT, signal.default_int_handler)  # a shell's background jobs ignore it
settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


def pytest_collection_modifyitems(items):
    """A test that needs a finished job, a cluster or other hosts is left out of `make check`."""
    for item in items:
        if {"finished", "scheduler", "hosts"} & {*item.fixturenames}:
            item.add_marker(pytest.mark.slow)


@pytest.fixture(autouse=True)
def cache_folder(tmp_path_factory, monkeypatch):
    monkeypatch.setenv("MAPMEND_CACHE", str(folder := tmp_path_factory.mktemp("cache")))
    return folder


@pytest.fixture
def server(monkeypatch):
    with Services() as server:
        for name, url in server.environment().items():
            monkeypatch.setenv(name, url)
        yield server
        server.shutdown()


@pytest.fixture
def pauses(monkeypatch):
    """The seconds that this process would have waited between requests."""
    waited = []
    for module in "web", "places":
        monkeypatch.setattr(f"mapmend.sources.services.{module}.sleep", waited.append)
    return waited


@pytest.fixture(scope="session")
def scheduler():
    options = {"host": "127.0.0.1", "dashboard_address": None, "threads_per_worker": 1}
    options["scheduler_kwargs"] = {"dashboard": False, "dashboard_address": "127.0.0.1:0"}
    with LocalCluster(n_workers=2, **options) as cluster:
        yield cluster.scheduler_address


@pytest.fixture(scope="session")
def data():
    if "MAPMEND_DATA" not in os.environ:
        pytest.skip("MAPMEND_DATA does not name the folder of real data")
    return Path(os.environ["MAPMEND_DATA"])


@pytest.fixture(scope="session")
def town(tmp_path_factory):
    from mapmend.cli.demo.town import Town

    town = Town(tmp_path_factory.mktemp("a töwn"))
    town.generate(640)
    return town


@pytest.fixture(scope="session")
def job_file(town):
    """A small job over several blocks."""
    path = town.folder / "job.toml"
    path.write_text(
        f"""
        imagery = "{town.photo.name}"
        labels = ["{town.damaged.name}"]
        encoder = "test_resnet"
        encoder_weights = "none"
        widths = [32, 16]
        block_size = 512
        steps = 100
        rounds = 2
        device = "cpu"
        """
    )
    return path


@pytest.fixture(scope="session")
def finished(job_file, tmp_path_factory):
    """The folder of that job after an unbroken run. Copy it before changing it."""
    out = tmp_path_factory.mktemp("finished")
    mapmend("run", "--config", job_file, "--out", out)
    return out


@pytest.fixture(scope="session")
def brief(job_file, finished):
    """A job file of few steps that still gives a good map, as it starts from a trained model."""
    path = job_file.with_name("brief.toml")
    start = f"steps = 20\ninit = '{finished / 'model'}'"
    path.write_text(job_file.read_text().replace("steps = 100", start))
    return path


@pytest.fixture(scope="session")
def flights(town, tmp_path_factory):
    from flights import Flights

    return Flights(town, tmp_path_factory.mktemp("flights"))


@pytest.fixture(scope="session")
def compared(flights, finished, scheduler, tmp_path_factory):
    """The folder of a comparison of those two photos. Copy it before changing it."""
    out = tmp_path_factory.mktemp("compared")
    job = "--labels", flights.labels, "--init", finished / "model", "--steps", 40, "--rounds", 2
    where = "--block-size", 512, "--scheduler", scheduler, "--out", out
    mapmend("compare", flights.earlier, flights.later, *job, *where)
    return out


@pytest.fixture
def copy(finished, tmp_path):
    return shutil.copytree(finished, tmp_path / "moved here")


@pytest.fixture(scope="session")
def hostile(town, finished, tmp_path_factory):
    """A run whose labels have markup for ids and names, and columns of every type."""
    from mapmend.dags import Job, run

    folder, labels = tmp_path_factory.mktemp("hostile"), gpd.read_file(town.damaged)
    labels = labels.assign(id=MARKUP + labels.id, name=MARKUP, osm_id=labels.index + 1)
    labels.assign(Status="old", height=2.5, listed=True).to_file(folder / "labels.gpkg")
    sources = {"imagery": town.photo, "labels": folder / "labels.gpkg", "init": finished / "model"}
    run(Job(**sources, steps=0, block_size=512, workers=1), folder / "<b>run")
    return folder / "<b>run"


@pytest.fixture
def hosts():
    """Two network namespaces, joined by one cable, by address."""
    names = {f"10.77.0.{n}": f"mapmend-{os.getpid()}-{n}" for n in (1, 2)}
    a, b = names.values()

    def ip(line):
        return subprocess.run(["ip", *line.split()], capture_output=True, text=True, check=True)

    try:
        ip(f"netns add {a}")
    except (OSError, subprocess.CalledProcessError):
        pytest.skip("network namespaces need root and iproute2")
    try:
        ip(f"netns add {b}")
        ip(f"link add eth0 netns {a} type veth peer name eth0 netns {b}")
        for address, name in names.items():
            for line in f"address add {address}/24 dev eth0", "link set eth0 up", "link set lo up":
                ip(f"-n {name} {line}")
        yield names, lambda: json.loads(ip(f"-n {b} -json -stats link show eth0").stdout)[0]
    finally:
        for name in a, b:
            subprocess.run(["ip", "netns", "delete", name])
