"""The command as a process: signals, and the shell's completion."""

import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest

from lstmc.files import write_files

COMMAND = Path(sys.executable).with_name("lstmc")
DIGITS = Path(__file__).parents[2] / "examples/digits/digits.onnx"


def is_running(pid):
    status = Path(f"/proc/{pid}/stat")
    return status.exists() and status.read_text().split()[2] != "Z"


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_an_interruption_stops_the_compiler_and_its_children(tmp_path, number):
    (compiler := tmp_path / "cc").write_text(
        f"#!/bin/sh\nsleep 99 &\necho $! > {tmp_path}/new\nmv {tmp_path}/new {tmp_path}/pid\nwait\n"
    )
    compiler.chmod(0o755)
    with subprocess.Popen(
        [COMMAND, "build", DIGITS, "-o", tmp_path / "out", "--cc", compiler],
        stderr=subprocess.PIPE,
        # A test runner in the background hands SIGINT down ignored.
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as process:
        while process.poll() is None and not (tmp_path / "pid").exists():
            time.sleep(0.05)
        process.send_signal(number)
        assert process.communicate()[1].strip() == b"Aborted!"
    assert not is_running(int((tmp_path / "pid").read_text()))
    assert not (tmp_path / "out").exists()


# Signals itself as a module is looked for. Some libraries turn that into an error of their own.
INTERRUPTED_IMPORT = """
import signal, sys
module, converts, *sys.argv[1:] = sys.argv[1:]

class Finder:
    def find_spec(self, name, *_):
        if name == module:
            try:
                signal.raise_signal(signal.SIGINT)
            except KeyboardInterrupt:
                if converts:
                    raise ImportError("initialisation failed") from None
                raise

signal.signal(signal.SIGINT, signal.default_int_handler)
sys.meta_path.insert(0, Finder())
from lstmc.cli import main
main()
"""


@pytest.mark.parametrize(
    ("module", "converts"),
    [("click", ""), ("lstmc.targets", ""), ("numpy.linalg", ""), ("pydantic", "yes")],
)
def test_an_interruption_during_start_up_prints_no_traceback(module, converts):
    words = [sys.executable, "-c", INTERRUPTED_IMPORT, module, converts, "check", DIGITS]
    done = subprocess.run(words, capture_output=True, text=True, check=False)
    assert (done.returncode, done.stderr.strip()) == (1, "Aborted!")


def test_an_interruption_between_two_files_waits_for_the_second(tmp_path, monkeypatch):
    def interrupted(source, destination):
        source.rename(destination)
        signal.raise_signal(signal.SIGTERM)

    monkeypatch.setattr(Path, "replace", interrupted)
    previous = signal.signal(signal.SIGTERM, signal.default_int_handler)
    with pytest.raises(KeyboardInterrupt):
        write_files(tmp_path, {"a": b"1", "b": b"2"})
    signal.signal(signal.SIGTERM, previous)
    assert sorted(path.name for path in tmp_path.iterdir()) == ["a", "b"]


@pytest.mark.parametrize(
    ("typed", "offered"),
    [
        ("lstmc ver", "plain,verify"),
        ("lstmc run m --target cortex-m5", "plain,cortex-m55"),
        ("lstmc check k", "file,k"),
    ],
)
def test_completion(typed, offered):
    asked = {
        "_LSTMC_COMPLETE": "bash_complete",
        "COMP_WORDS": typed,
        "COMP_CWORD": str(typed.count(" ")),
    }
    assert subprocess.check_output([COMMAND], env=os.environ | asked, text=True).strip() == offered
