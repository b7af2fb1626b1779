"""A local disk: what killed runs leave, folders that cannot be written, and Windows' ways."""

import ctypes
import errno
import ntpath
import os
import signal
import types
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import faults
import psutil
import pytest
import workloads
from click.testing import CliRunner
from loopback import exit_code, fork, running_cluster

import dcosim
from dcosim._cli import main
from dcosim._storage import folders, lease
from dcosim._storage.folders import open_folder
from dcosim.errors import StoreError


def command(folder, *more):
    words = ["cocluster", folder / "texts/0.jsonl", "--out", folder / "out", "--method", "splbm"]
    return CliRunner().invoke(main, [*map(str, words), "-k", "3", "--quiet", *more])


def die_before_renaming(ending):
    rename = os.replace
    os.replace = lambda old, new: faults.die() if new.endswith(ending) else rename(old, new)


def killed_in_a_write(folder, ending):
    die_before_renaming(ending)
    command(folder)


@pytest.mark.parametrize("ending", ["model.zarr/zarr.json", "rows.csv"])
def test_a_repeated_command_removes_its_own_partial_files(tmp_path, ending):
    workloads.write_texts(tmp_path / "texts")
    assert exit_code(fork(killed_in_a_write, tmp_path, ending)) == -signal.SIGKILL
    assert list(tmp_path.rglob("*.partial"))
    (foreign := tmp_path / "out" / f"film.{'0' * 32}.partial").touch()
    assert command(tmp_path).exit_code == 0
    assert list(tmp_path.rglob("*.partial")) == [foreign]


def test_a_run_removes_the_partial_file_of_a_worker_that_died(tmp_path):
    with running_cluster(tmp_path) as cluster:
        doomed = cluster.add_worker(partial(die_before_renaming, "X/data/c.0"))

        def replace():
            cluster.exit_code(doomed)
            cluster.add_worker()

        with ThreadPoolExecutor(1) as pool:
            pool.submit(replace)
            dcosim.ingest(workloads.write_texts(tmp_path / "texts"), tmp_path / "corpus")
        assert cluster.exit_code(doomed) == -signal.SIGKILL
    assert not list(tmp_path.rglob("*.partial"))


def as_a_reader(folder, expected):
    if os.geteuid() == 0:  # give up all of Linux's capabilities, so that permissions bind root
        header = (ctypes.c_uint32 * 2)(0x20080522, 0)
        assert ctypes.CDLL(None).capset(header, (ctypes.c_uint32 * 6)()) == 0
    again = command(folder)
    assert (again.exit_code, again.stdout) == (0, expected), again.output
    assert "holds another run" in command(folder, "--algorithm", "hard").output
    assert "Cannot write" in command(folder, "--overwrite").output


def test_a_finished_run_in_a_read_only_folder_is_printed_again(tmp_path):
    workloads.write_texts(tmp_path / "texts")
    first = command(tmp_path)
    assert "top columns" in first.stdout
    for path in [tmp_path / "out", *(tmp_path / "out").rglob("*")]:
        path.chmod(0o555)
    assert exit_code(fork(as_a_reader, tmp_path, first.stdout)) == 0


def test_the_lease_goes_where_an_open_file_cannot_be_deleted(tmp_path, monkeypatch):
    unlink = Path.unlink

    def as_on_windows(path, **options):
        if str(path) in [file.path for file in psutil.Process().open_files()]:
            raise PermissionError(13, "The file is being used by another process")
        unlink(path, **options)

    monkeypatch.setattr(Path, "unlink", as_on_windows)
    monkeypatch.setattr(lease, "sys", types.SimpleNamespace(platform="win32"))
    for _ in range(2):
        with lease.lease(open_folder(tmp_path)):
            assert os.listdir(tmp_path) == [lease.LEASE_FILE]
        assert not os.listdir(tmp_path)


def test_a_windows_path_is_known_to_lie_within_another(monkeypatch):
    windows = types.SimpleNamespace(path=ntpath, sep="\\", fspath=os.fspath)
    monkeypatch.setattr(folders, "os", windows)
    store = open_folder(r"C:\data\store")
    assert open_folder(str(store / "work" / "next")) == store / "work" / "next"
    with pytest.raises(StoreError, match="holds data that this very call reads"):
        folders.refuse_own_input(store, [open_folder(r"c:\Data\store\X")])


def test_a_folder_that_cannot_be_emptied_is_an_error(tmp_path, monkeypatch):
    def deny(*_, **__):
        raise PermissionError(errno.EACCES, "Permission denied")

    folder = open_folder(tmp_path / "work")
    folder.put("texts/0", [b"text"])
    with monkeypatch.context() as denying:
        denying.setattr(os, "unlink", deny)
        with pytest.raises(StoreError, match=r"Cannot delete .*work: Permission denied"):
            folder.remove()
    folder.remove()
    assert not (tmp_path / "work").exists()
