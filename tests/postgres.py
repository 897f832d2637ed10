"""A real PostGIS server of the tests' own, on loopback."""

import os
import shutil
import socket
import subprocess
from contextlib import contextmanager
from itertools import count
from pathlib import Path
from tempfile import TemporaryDirectory

import psycopg
import shapely

from services import SECRET

_FOLDERS = [*map(str, Path("/usr/lib/postgresql").glob("*/bin")), os.environ["PATH"]]
INITDB = shutil.which("initdb", path=os.pathsep.join(_FOLDERS))


class Postgres:
    def __init__(self, port):
        self.port, self._numbers = port, count()

    def url(self, name):
        return f"postgresql://ann:{SECRET}@127.0.0.1:{self.port}/{name}"

    def database(self):
        """The URL of a new database with PostGIS."""
        execute(self.url("postgres"), f"CREATE DATABASE {(name := f'gis{next(self._numbers)}')}")
        return self.url(name)


def execute(url, statement, *values):
    with psycopg.connect(url, autocommit=True) as connection:
        cursor = connection.execute(statement, values or None)
        return cursor.fetchall() if cursor.description else None


def load(url, table, frame):
    """Insert a frame's rows into a table whose geometry is `geom`."""
    names = [f'"{name}"' for name in frame.columns.drop("geometry")]
    wkb = shapely.to_wkb(
        shapely.set_srid(frame.geometry.array, frame.crs.to_epsg()), True, include_srid=True
    )
    values = frame.drop(columns="geometry").astype(object)
    with (
        psycopg.connect(url) as connection,
        connection.cursor().copy(
            f"COPY {table} ({', '.join([*names, 'geom'])}) FROM STDIN"
        ) as copy,
    ):
        for row, shape in zip(values.where(values.notna(), None).to_numpy(), wkb):
            copy.write_row([*row, shape])


@contextmanager
def running():
    """Yield a server, or None if PostgreSQL or PostGIS is not installed."""
    if not INITDB:
        yield None
        return
    with TemporaryDirectory() as folder, socket.create_server(("127.0.0.1", 0)) as free:
        port, data = free.getsockname()[1], Path(folder) / "data"
        free.close()
        (Path(folder) / "password").write_text(SECRET)
        options = {"check": True, "cwd": folder, "stdout": subprocess.DEVNULL}
        if os.geteuid() == 0:  # it refuses to run as root
            shutil.chown(folder, "nobody")
            options["user"] = "nobody"
        login = "-U", "ann", "-A", "scram-sha-256", "--pwfile", "password"
        subprocess.run(
            [INITDB, "-D", data, *login, "-E", "UTF8", "--no-locale", "--no-sync"], **options
        )
        control = [Path(INITDB).with_name("pg_ctl"), "-D", data, "--wait"]
        settings = f"-h 127.0.0.1 -p {port} -k {folder} -F"
        subprocess.run([*control, "-o", settings, "-l", "log", "start"], **options)
        try:
            server = Postgres(port)
            offered = "SELECT 1 FROM pg_available_extensions WHERE name = 'postgis'"
            if has_postgis := execute(server.url("postgres"), offered):
                execute(server.url("template1"), "CREATE EXTENSION postgis")
            yield server if has_postgis else None
        finally:
            subprocess.run([*control, "-m", "immediate", "stop"], **options)
