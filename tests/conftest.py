import json
import os
import shutil
import signal
import subprocess
from pathlib import Path

import dask
import geopandas as gpd
import pytest
from distributed import LocalCluster
from filelock import FileLock
from hypothesis import settings

from mapmend.core.files import write_bytes
from mapmend.core.memory import collect_seldom

import forks
from services import Services
from support import MARKUP, mapmend

os.environ["OMP_NUM_THREADS"] = "1"  # weights are the same bytes only at the same number of threads
os.environ["HF_ENDPOINT"] = "http://127.0.0.1:9"  # no test may reach a model hub
for service in "STAC", "TOKEN", "OVERPASS", "GEOFABRIK", "NOMINATIM":  # nor any other service
    os.environ[f"MAPMEND_{service}_URL"] = "http://127.0.0.1:9"
signal.signal(signal.SIGINT, signal.default_int_handler)  # a shell's background jobs ignore it
collect_seldom()
settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")

FIRST = "tests/dags/test_compare.py", "tests/models/", "tests/pipeline/"
"""One process builds `finished` and `compared`, while the others run tests that need neither."""


def pytest_collection_modifyitems(items):
    """Order the files, and leave out of `make check` what needs a job, a cluster or other hosts."""
    items.sort(key=lambda item: [*map(item.nodeid.startswith, FIRST)], reverse=True)
    for item in items:
        if {"finished", "scheduler", "hosts", "office", "database"} & {*item.fixturenames}:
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
    """The address of two Dask workers. Give it to a job only where workers are the subject."""
    thrifty = {
        "distributed.worker.profile.enabled": False,
        "distributed.admin.tick.interval": "1s",
        "distributed.admin.system-monitor.interval": "10s",
    }
    options = {"host": "127.0.0.1", "dashboard_address": None, "threads_per_worker": 1}
    options["scheduler_kwargs"] = {"dashboard": False, "dashboard_address": "127.0.0.1:0"}
    with forks.of_workers(), dask.config.set(thrifty):
        cluster = LocalCluster(n_workers=2, memory_limit=0, **options)
    with cluster:
        yield cluster.scheduler_address


@pytest.fixture(scope="session")
def data():
    if "MAPMEND_DATA" not in os.environ:
        pytest.skip("MAPMEND_DATA does not name the folder of real data")
    return Path(os.environ["MAPMEND_DATA"])


@pytest.fixture(scope="session")
def once(tmp_path_factory):
    """A function that returns a folder of some name, which only the first to ask for it fills.

    The processes of xdist share the folder, and it lasts for one run of the tests.
    """
    root = tmp_path_factory.getbasetemp()
    root = root.parent if "PYTEST_XDIST_WORKER" in os.environ else root

    def once(name, fill):
        folder, done = root / name, root / f"{name}.done"
        with FileLock(root / f"{name}.lock"):
            if not done.exists():
                shutil.rmtree(folder, ignore_errors=True)  # what a failure has left
                folder.mkdir()
                fill(folder)
                done.touch()
        return folder

    return once


def generated(once, name, size_m):
    from mapmend.cli.demo.town import Town

    return Town(once(name, lambda folder: Town(folder).generate(size_m)))


@pytest.fixture(scope="session")
def town(once):
    """A generated town on four blocks. Other processes read its files, so change or move none."""
    return generated(once, "a töwn", 640)


@pytest.fixture(scope="session")
def village(once):
    """A smaller one on four blocks, which is mended in half the time."""
    return generated(once, "a village", 420)


@pytest.fixture(scope="session")
def hamlet(once):
    """A smaller one on two blocks, which is mended in a third of the time."""
    return generated(once, "a hamlet", 330)


@pytest.fixture(scope="session")
def job_file(town):
    """A small job over several blocks."""
    text = f"""
        imagery = "{town.photo.name}"
        labels = ["{town.damaged.name}"]
        encoder = "test_resnet"
        encoder_weights = "none"
        widths = [16, 16]
        block_size = 512
        steps = 100
        rounds = 2
        device = "cpu"
        """
    write_bytes(path := town.folder / "job.toml", text.encode())
    return path


@pytest.fixture(scope="session")
def finished(job_file, once):
    """The folder of that job after an unbroken run. Copy it before changing it."""
    command = "run", "--config", job_file, "--out"
    return once("finished", lambda out: mapmend(*command, out, cwd=out.parent))  # not in a fork


@pytest.fixture(scope="session")
def brief(job_file, finished):
    """A job file of few steps that still gives a good map, as it starts from a trained model."""
    start = f"steps = 20\ninit = '{finished / 'model'}'"
    text = job_file.read_text().replace("steps = 100", start)
    write_bytes(path := job_file.with_name("brief.toml"), text.encode())
    return path


@pytest.fixture(scope="session")
def tested(brief, town, once):
    """The folder of that job on the town's true map, which is large enough for a self-test."""
    command = "run", "--config", brief, "--labels", town.truth, "--out"
    return once("tested", lambda out: mapmend(*command, out))


@pytest.fixture(scope="session")
def hamlet_file(brief, hamlet):
    """The job of `brief` on the hamlet."""
    write_bytes(path := hamlet.folder / "job.toml", brief.read_bytes())
    return path


@pytest.fixture(scope="session")
def flights(town, once):
    from flights import Flights

    return Flights(town, once("flights", lambda folder: Flights(town, folder).generate()))


@pytest.fixture(scope="session")
def compared(flights, finished, scheduler, once):
    """The folder of a comparison of those two photos. Copy it before changing it."""
    job = "--labels", flights.labels, "--init", finished / "model", "--steps", 40, "--rounds", 2
    command = "compare", flights.earlier, flights.later, *job, "--block-size", 512
    return once("compared", lambda out: mapmend(*command, "--scheduler", scheduler, "--out", out))


@pytest.fixture
def copy(finished, tmp_path):
    return shutil.copytree(finished, tmp_path / "moved here")


@pytest.fixture(scope="session")
def hostile(town, finished, once):
    """A run whose labels have markup for ids and names, and columns of every type."""
    from mapmend.dags import Job, run

    def fill(folder):
        labels = gpd.read_file(town.damaged)
        labels = labels.assign(id=MARKUP + labels.id, name=MARKUP, osm_id=labels.index + 1)
        labels.assign(Status="old", height=2.5, listed=True).to_file(folder / "labels.gpkg")
        sources = {"imagery": town.photo, "labels": folder / "labels.gpkg"}
        run(Job(**sources, init=finished / "model", steps=0, block_size=512), folder / "<b>run")

    return once("hostile", fill) / "<b>run"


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


@pytest.fixture(scope="session")
def postgres_server():
    import postgres

    with postgres.running() as server:
        if not server:
            pytest.skip("PostgreSQL with PostGIS is not installed")
        yield server


@pytest.fixture
def database(postgres_server):
    """The URL of an empty PostGIS database."""
    return postgres_server.database()


@pytest.fixture(scope="session")
def office_server(hamlet, tmp_path_factory):
    from gis_office import HAS_MAPSERVER, Office

    if not HAS_MAPSERVER:
        pytest.skip("MapServer's `mapserv` is not installed")
    folder, labels = tmp_path_factory.mktemp("office"), gpd.read_file(hamlet.damaged).to_crs(26914)
    labels = labels.assign(number=labels.index + 101, parcel="007").drop(columns="id")
    for name, rows in labels.groupby(labels.area.gt(0).map({True: "buildings", False: "roads"})):
        rows.dropna(axis=1).to_file(folder / "county.gpkg", layer=name)
    with Office(folder, hamlet.photo, folder / "county.gpkg") as server:
        yield server
        server.shutdown()


@pytest.fixture
def office(office_server):
    """The hamlet's photo and damaged map as a county's services."""
    office_server.reset()
    return office_server
