import errno
import logging
import os

import pytest

from mapmend.cli.hpc import checks, exchange, sharing
from mapmend.cli.hpc.doctor import doctor
from mapmend.dags import MapmendError
from mapmend.dags.executor import mpi

from support import mapmend


def alone(value):
    return [value]


@pytest.mark.slow
def test_a_sound_installation_passes_and_nothing_is_left(tmp_path):
    lines = mapmend("doctor", tmp_path / "runs/town").stdout.splitlines()
    assert [line.split()[:2] for line in lines] == [
        [title, "ok"] for title in ("Geodata", "Device", "MPI", "Folder")
    ]
    assert "2 ranks" in lines[2] and not [*tmp_path.iterdir()]


def test_every_check_runs_though_others_fail(tmp_path, monkeypatch, caplog):
    monkeypatch.setattr(checks, "ORIGIN", (-96, 23.1))
    monkeypatch.setattr(checks, "device", lambda *_: 1 / 0)
    monkeypatch.setenv("MPI4PY_LIBMPI", "no-such-library")
    monkeypatch.setattr("mapmend.cli.hpc.doctor.log", logging.getLogger("doctor"))
    caplog.set_level(logging.INFO, "doctor")
    with pytest.raises(MapmendError, match=r"Failed: Geodata, Device, MPI\."):
        doctor(tmp_path)
    words = "m off", "ZeroDivisionError", "pip install mpich", "locked from 1 host"
    assert all(word in line for word, line in zip(words, caplog.messages, strict=True))


def test_no_mpi_is_no_fault_but_a_launcher_that_fails_is(mock_program, monkeypatch):
    mock_program("launcher", "echo no slots; exit 1")
    monkeypatch.setattr(mpi, "mpiexec", lambda: "launcher")
    with pytest.raises(MapmendError, match=r"did not meet \(no slots\)"):
        exchange.on_this_machine()
    monkeypatch.undo()
    monkeypatch.setattr("shutil.which", lambda *_, **__: None)
    assert "one rank needs none" in exchange.on_this_machine()


def test_a_folder_that_another_rank_does_not_see_is_named(tmp_path):
    answers = iter([(str(tmp_path / "only on the first node"), None), (None, None)])
    with pytest.raises(MapmendError, match="is not the folder that other ranks see"):
        sharing.check(tmp_path, 1, lambda value: [next(answers), value])


def test_a_file_is_no_folder(tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(MapmendError, match="cannot be written"):
        sharing.check(tmp_path / "file", 0, alone)


def test_a_mocked_file_system_without_flock_is_held_by_the_lease(tmp_path, monkeypatch):
    monkeypatch.setattr("mapmend.core.lock._try_lock", lambda _: False)
    monkeypatch.setattr("mapmend.core.lock.BEAT_S", 0.05)
    assert "locked from 1 host" in sharing.check(tmp_path, 0, alone)


@pytest.mark.parametrize(
    ("code", "words"), [(None, "does not keep others out"), (errno.EIO, "cannot be locked")]
)
def test_a_mocked_file_system_whose_locks_do_not_work_is_named(tmp_path, monkeypatch, code, words):
    def flock(*_):
        if code:
            raise OSError(code, os.strerror(code))

    monkeypatch.setattr("fcntl.flock", flock)
    with pytest.raises(MapmendError, match=words):
        sharing.check(tmp_path, 0, alone)
    assert not [*tmp_path.iterdir()]
