"""`report --html`: its measurements, and the geometry of what it draws."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from lstmc.emit import Program
from lstmc.emit.render import render
from lstmc.golden import Calls, golden_calls
from lstmc.graph import Array, Graph, ToolError
from lstmc.host.executable import built_executable
from lstmc.host.toolchain import Toolchain
from lstmc.measure.benchmark import Benchmark
from lstmc.measure.benchmark import benchmark as run_benchmark
from lstmc.measure.diagram import BOX_HEIGHT, BOX_WIDTH, diagram
from lstmc.measure.report import Report
from lstmc.measure.scratch import scratch_uses, step_count
from lstmc.verify.compare import absolute_error
from lstmc.verify.references import References
from lstmc.verify.trials import typical_calls

CHART_WIDTH, CHART_HEIGHT = 560, 170
_MOST_POINTS = 280
_LEAST_ERROR = 1e-9
_SEEDED_CALLS = 100


@dataclass(frozen=True)
class Row:
    """A layer's amounts of work, flash and RAM, each with its share of the whole."""

    name: str
    op: str
    precision: str | None
    is_inner: bool
    amounts: list[tuple[int, float]]


@dataclass(frozen=True)
class Patch:
    """A block of the arena, in fractions of the map's width and height."""

    label: str
    size: int
    x: float
    y: float
    width: float
    height: float


@dataclass(frozen=True)
class Chart:
    """Each output's points, under an axis of errors from 10^low to 10^high."""

    lines: dict[str, list[tuple[float, float]]]
    low: int
    high: int
    calls: int
    worst: float


def measured_page(
    network: Graph,
    program: Program,
    sources: Mapping[str, bytes],
    toolchain: Toolchain,
    references: References,
    report: Report,
    origin: Sequence[str],
    calls: Calls | None,
) -> bytes:
    """`network` is the graph to draw: the program's, before chunks and fusions hide its layers.

    Without the tools to run the code, the page says so and shows the rest.
    """
    benchmark, errors, notes, exact = None, None, [], references.exact
    if calls is None:
        calls = references.typical or typical_calls(exact, program.settings.scales, _SEEDED_CALLS)
        stream = "the calibration data" if references.typical else "seeded noise"
        notes.append(f"The stream is {stream}, and other data can lose far more: pass --input.")
    try:
        with built_executable(program, sources, toolchain) as executable:
            pairs = list(zip(*executable.run([calls]), golden_calls(exact, calls), strict=True))
            errors = {
                k: np.array([absolute_error(a[k], b[k]).max() for a, b in pairs])
                for k in exact.outputs
            }
            benchmark = run_benchmark(executable, calls[0], None, lambda _: None)
    except ToolError as error:
        notes.append(f"Not all could be measured: {error}")
    counted = benchmark if benchmark and benchmark.layers else None
    work = ("Modelled cycles" if counted.cycles else "Instructions") if counted else "Flops"
    page = render(
        "report.html",
        program=program,
        report=report,
        benchmark=benchmark,
        origin=origin,
        notes=[*report.notes, *(benchmark.notes if benchmark else ()), *notes],
        diagram=diagram(network),
        box=(BOX_WIDTH, BOX_HEIGHT),
        work=work,
        rows=_rows(program, report, counted),
        patches=list(_patches(program, report.memory.scratch)),
        size=(CHART_WIDTH, CHART_HEIGHT),
        chart=_chart(errors) if errors else None,
    )
    return page.encode(errors="backslashreplace")


def _rows(program: Program, report: Report, benchmark: Benchmark | None) -> list[Row]:
    """A layer's RAM is the scratch that it writes, which others may use before and after."""
    work: dict[str, int] = defaultdict(int)
    for share in benchmark.layers if benchmark else ():
        work[share.name] += share.instructions if share.cycles is None else share.cycles
    ram: dict[str, int] = defaultdict(int)
    for use in scratch_uses(program):
        ram[use.layer] += use.size
    table = [
        (work[layer.name] if benchmark else layer.flops, layer.weight_bytes, ram[layer.name])
        for layer in report.layers
    ]
    totals = np.maximum(np.sum(table, axis=0), 1) if table else ()
    return [
        Row(
            x.name,
            x.op,
            x.precision,
            x.within is not None,
            [(n, n / t) for n, t in zip(row, totals, strict=True)],
        )
        for x, row in zip(report.layers, table, strict=True)
    ]


def _patches(program: Program, total: int) -> Iterator[Patch]:
    steps = step_count(program.calls)
    for use in scratch_uses(program):
        x, y = use.life.start / steps, 1 - (use.offset + use.size) / total
        yield Patch(use.layer, use.size, x, y, len(use.life) / steps, use.size / total)


def _chart(errors: Mapping[str, Array]) -> Chart:
    """Each point is the worst of the calls that it stands for."""
    calls = len(next(iter(errors.values())))
    powers = {
        name: np.log10(
            np.clip(
                [part.max() for part in np.array_split(e, min(calls, _MOST_POINTS))],
                _LEAST_ERROR,
                1e9,
            )
        )
        for name, e in errors.items()
    }
    low = int(np.floor(min(p.min() for p in powers.values())))
    high = max(int(np.ceil(max(p.max() for p in powers.values()))), low + 1)
    lines = {
        name: list(
            zip(
                np.linspace(0, CHART_WIDTH, len(p)),
                (high - p) / (high - low) * CHART_HEIGHT,
                strict=True,
            )
        )
        for name, p in powers.items()
    }
    return Chart(lines, low, high, calls, max(float(e.max()) for e in errors.values()))
