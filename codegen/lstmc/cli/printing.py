"""Terminal output, in which users' names stay text. Rich is loaded only once it is needed."""

import json
import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import click

import lstmc

# Wide enough that a table sent to a file or a pipe is never cut.
_UNLIMITED_WIDTH = 10_000


def printable(text: object) -> str:
    """With control characters spelt out, so that they cannot drive the terminal."""
    return "".join(c if c.isprintable() else repr(c)[1:-1] for c in str(text))


def print_line(text: str) -> None:
    click.echo(printable(text))


def print_error(error: "lstmc.LstmcError") -> None:
    if isinstance(error, lstmc.ModelError):
        lines = [f"error: {fault}" for fault in error.faults]
    else:
        lines = f"error: {error}".splitlines()
    for line in lines:
        click.echo(printable(line), err=True)


def print_table(
    headings: Sequence[str], rows: Iterable[Sequence[object]], *, numeric: Sequence[str] = ()
) -> None:
    from rich import box, console, table, text

    grid = table.Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
    for heading in headings:
        justify: console.JustifyMethod = "right" if heading in numeric else "left"
        grid.add_column(heading, overflow="fold", justify=justify)
    for row in rows:
        grid.add_row(*(text.Text(printable(cell)) for cell in row))
    output = console.Console()
    if not output.is_terminal:
        output = console.Console(width=_UNLIMITED_WIDTH)
    output.print(grid)
    click.echo()


@contextmanager
def progress_bar(label: str) -> Iterator[Callable[[float], None]]:
    """On standard error, if that is a terminal. It pulses until it is told the share done."""
    from rich.console import Console
    from rich.progress import Progress

    console = Console(stderr=True)
    with Progress(console=console, transient=True, disable=not console.is_terminal) as bar:
        task = bar.add_task(label, total=None)
        yield lambda share: bar.update(task, total=1, completed=share)


def print_json(document: Any) -> None:
    click.echo(json.dumps(_finite(document), indent=2))


def _finite(value: Any) -> Any:
    """JSON has no NaN or infinity, so they become null."""
    if isinstance(value, dict):
        return {key: _finite(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_finite(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value
