"""Finds and runs external programs. lstmc never installs one; it says how to."""

import os
import shlex
import shutil
import signal
import subprocess
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from lstmc.graph import ToolError
from lstmc.targets import Tool

_QUOTED_LINES = 20


def install_line(packages: Sequence[str]) -> str:
    return f"sudo apt-get install {' '.join(packages)}"


def require(tool: Tool) -> str:
    if shutil.which(tool.command) is None:
        raise ToolError(f"{tool.command} is not installed. Run: {install_line(tool.packages)}")
    return tool.command


def users_command(text: str, option: str) -> list[str]:
    """A command that the user typed, split as a shell would but never given to one."""
    words = split_words(text, option)
    if not words or shutil.which(words[0]) is None:
        raise ToolError(f"the program of {option} {text!r} was not found. Give its full path.")
    return words


def split_words(text: str, option: str) -> list[str]:
    try:
        return shlex.split(text)
    except ValueError as error:
        raise ToolError(f"cannot split {option} {text!r} into words: {error}") from None


class HangError(ToolError):
    """A program has not ended in the time that it was given."""


def run_tool(
    command: Sequence[str | Path], given: bytes = b"", seconds: float | None = None
) -> bytes:
    """A program's standard output, or a ToolError that quotes its complaint."""
    words = [str(word) for word in command]
    try:
        pipe = subprocess.PIPE
        # In a group of its own, so that what it starts in turn can be stopped with it.
        process = subprocess.Popen(words, stdin=pipe, stdout=pipe, stderr=pipe, process_group=0)
    except OSError as error:
        raise ToolError(f"cannot run {words[0]}: {error.strerror}") from None
    with process:
        try:
            output, complaint = process.communicate(given, seconds)
        except BaseException as error:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
            if isinstance(error, subprocess.TimeoutExpired):
                raise HangError(f"no answer in {seconds:.3g} s from: {shlex.join(words)}") from None
            raise
    if code := process.returncode:
        ending = f"exit status {code}" if code > 0 else signal.strsignal(-code)
        said = complaint.decode(errors="replace").splitlines()[:_QUOTED_LINES]
        raise ToolError("\n".join([f"this failed ({ending}): {shlex.join(words)}", *said]))
    return output
