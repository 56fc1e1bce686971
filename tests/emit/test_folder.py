"""`generate` writes all files or none, and leaves alone what it need not or must not touch."""

import errno
import os
import subprocess
from pathlib import Path

import numpy as np
import pytest

from tests.support import Network, cli, refusal_of


def model(seed):
    net = Network(seed)
    return net.model(net.dense(net.input("x", 1, 3), 3, 2))


def code(seed, name="m"):
    return model(seed).compile(name=name, target="portable")


def contents(folder):
    return {path.name: path.is_file() and path.read_bytes() for path in folder.iterdir()}


@pytest.fixture
def folder(tmp_path):
    code(0).generate(tmp_path)
    (tmp_path / "main.c").write_text("mine")
    for path in tmp_path.iterdir():
        os.utime(path, (0, 0))
    return tmp_path


def test_only_files_that_change_are_written(folder):
    before = contents(folder)
    code(0).generate(folder)
    assert not any(path.stat().st_mtime for path in folder.iterdir())
    code(1).generate(folder)
    written = {path.name for path in folder.iterdir() if path.stat().st_mtime}
    assert written == {"m.h", "m.c", "m_weights.c", "CMakeLists.txt"}
    assert contents(folder).keys() == before.keys()


@pytest.mark.parametrize("name", ["CMakeLists.txt", "m.h", "lstmc_base.h"])
def test_a_file_of_the_users_is_never_replaced(folder, name):
    (folder / name).write_text("/* mine */")
    before = contents(folder)
    assert f"{folder / name}: lstmc did not write" in refusal_of(code(1).generate, folder)
    assert contents(folder) == before


def test_a_folder_in_the_way_changes_nothing(folder):
    (folder / "m_weights.c").unlink()
    (folder / "m_weights.c").mkdir()
    before = contents(folder)
    assert "m_weights.c: Is a directory" in refusal_of(code(1).generate, folder)
    assert contents(folder) == before


def test_a_full_disk_changes_nothing(folder, monkeypatch):
    def write_bytes(path, data, write=Path.write_bytes):
        if path.name == "m_weights.c":
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
        return write(path, data)

    before = contents(folder)
    monkeypatch.setattr(Path, "write_bytes", write_bytes)
    assert "No space left on device" in refusal_of(code(1).generate, folder)
    assert contents(folder) == before


@pytest.mark.parametrize("members", [["main.c"], ["m.o", "m_weights.o", "main.c"]])
def test_a_library_of_the_users_is_never_replaced(folder, members):
    for member in members:
        (folder / member).touch()
    subprocess.run(["ar", "rc", "libm.a", *members], cwd=folder, check=True)
    before = contents(folder)
    assert "libm.a: lstmc did not write" in refusal_of(code(1).build, folder)
    assert contents(folder) == before


@pytest.mark.parametrize("name", ["m", "a_name_too_long_for_a_members_header"])
def test_our_own_library_is_replaced(tmp_path, name):
    code(0, name).build(tmp_path)
    before = (tmp_path / f"lib{name}.a").read_bytes()
    code(1, name).build(tmp_path)
    assert (tmp_path / f"lib{name}.a").read_bytes() != before


def test_models_that_share_a_folder_all_stay_buildable(folder):
    code(1, "gone").generate(folder)
    (folder / "gone.c").unlink()
    code(1, "other").generate(folder)
    before = contents(folder)
    code(0).generate(folder)
    assert contents(folder) == before
    subprocess.run(["cmake", "-S", folder, "-B", folder / "build"], check=True)
    subprocess.run(["cmake", "--build", folder / "build"], check=True)
    assert {path.name for path in folder.glob("build/*.a")} == {"libm.a", "libother.a"}


def test_one_models_code_does_not_replace_anothers_weights(folder):
    refused = refusal_of(code(1, "m_weights").generate, folder)
    assert "m_weights.c: lstmc wrote this file for another model" in refused


def test_a_link_to_nowhere_and_a_pipe_stay(folder):
    (folder / "link.h").symlink_to("absent")
    assert "link.h: lstmc did not write" in refusal_of(code(1, "link").generate, folder)
    os.mkfifo(folder / "pipe.h")
    assert "pipe.h: lstmc did not write" in refusal_of(code(1, "pipe").generate, folder)
    assert "not a plain file" in refusal_of(code(1).evaluate, np.ones((1, 3)), folder / "pipe.h")


def test_saving_replaces_only_the_graph_files_own_weights(tmp_path):
    np.savez(tmp_path / "m.weights.npz", trained=np.ones(3))
    before = contents(tmp_path)
    assert "will not be replaced" in refusal_of(model(0).save, tmp_path / "m.json")
    assert contents(tmp_path) == before
    model(0).save(tmp_path / "n.json")
    before = contents(tmp_path)
    model(1).save(tmp_path / "n.json")
    assert contents(tmp_path)["n.weights.npz"] != before["n.weights.npz"]


def test_nothing_replaces_the_calibration_data(tmp_path):
    np.save(data := tmp_path / "data.npy", np.ones((1, 3)))
    calibrated = model(0).compile(precision="int8", calibrate=data)
    assert "will not be replaced" in refusal_of(calibrated.evaluate, np.ones((1, 3)), data)
    assert "will not be replaced" in refusal_of(calibrated.report, html=data)


@pytest.mark.parametrize(("name", "status"), [("Makefile", 1), ("out/m.c", 1), ("rule.mk", 0)])
def test_a_depfile_replaces_only_a_depfile(tmp_path, name, status):
    model(0).save(tmp_path / "m.json")
    (tmp_path / "Makefile").write_text("all: m.c\n")
    words = ["generate", tmp_path / "m.json", "-o", tmp_path / "out", "--depfile", tmp_path / name]
    assert [cli(*words).exit_code for _ in range(2)] == [status, status]
    assert (tmp_path / "Makefile").read_text() == "all: m.c\n"
