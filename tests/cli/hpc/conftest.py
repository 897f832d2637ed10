import os
import shlex

import pytest


@pytest.fixture
def mock_program(tmp_path, monkeypatch):
    """Puts a shell script first on the path. Returns a function that lists its calls' words."""
    (folder := tmp_path / "bin").mkdir()
    monkeypatch.setenv("PATH", f"{folder}{os.pathsep}{os.environ['PATH']}")

    def mock(name, body=""):
        (log := folder / f"{name}.log").write_text("")
        note = f'log={shlex.quote(str(log))}; printf \'%s\\t\' "$@" >>"$log"; echo >>"$log"'
        (folder / name).write_text(f"#!/bin/sh\n{note}\n{body}\n")
        (folder / name).chmod(0o755)
        return lambda: [line.split("\t")[:-1] for line in log.read_text().splitlines()]

    return mock
