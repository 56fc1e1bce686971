"""python -m benchmarks.scale: lstmc's own time and memory, at ten times the usual sizes."""

import os
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np

import lstmc
from benchmarks.page import fill, table
from benchmarks.workloads import Workload
from lstmc.building.builder import GraphBuilder
from lstmc.graph import TensorType

_ROOT = Path(__file__).parent.parent
_CELLS, _BLOCK, _STEPS = 32, 1000, 1_000_000
_UNROLLED_STEPS = (100, 1000)


def _write_unrolled(steps: int, path: Path) -> None:
    """A cell in arithmetic, once for each step."""
    builder, random = GraphBuilder(), np.random.default_rng(0)
    x = builder.state_input("x", TensorType((1, steps, _CELLS)))
    weights = builder.constant(random.uniform(-0.2, 0.2, (4 * _CELLS, 2 * _CELLS)))
    h = c = builder.constant(np.zeros((1, _CELLS)))
    for step in range(steps):
        both = builder.concat([builder.index(x, 1, step), h], 1)
        sums = builder.apply("fully_connected", {"input": both, "weights": weights})
        i, f, g, o = (
            builder.activate(builder.slice(sums, {1: slice(k * _CELLS, (k + 1) * _CELLS)}), name)
            for k, name in enumerate(("sigmoid", "sigmoid", "tanh", "sigmoid"))
        )
        c = builder.binary(
            "add", builder.binary("multiply", f, c), builder.binary("multiply", i, g)
        )
        h = builder.binary("multiply", o, builder.activate(c, "tanh"))
    lstmc.Model(builder.finish({"y": h})).save(path)


def _write_inputs(folder: Path) -> None:
    Workload("large", 1120, 1120, 4).model(folder).save(folder / "large.json")
    for steps in _UNROLLED_STEPS:
        _write_unrolled(steps, folder / f"{steps}.json")
    turns = np.arange(_STEPS).reshape(-1, 1, _BLOCK, 1)
    np.save(folder / "sound.npy", 0.2 * np.sin(turns / 30) * np.sin(turns / 7000))


def _measured(label: str, *words: str | Path) -> list[str]:
    start = time.perf_counter()
    command = subprocess.Popen(
        [Path(sys.executable).with_name("lstmc"), *words], stdout=subprocess.DEVNULL
    )
    _, status, usage = os.wait4(command.pid, 0)
    if status:
        raise SystemExit(f"{label} failed")
    return [label, f"{time.perf_counter() - start:.1f} s", f"{usage.ru_maxrss / 1024:,.0f} MB"]


def main() -> None:
    with tempfile.TemporaryDirectory() as name:
        folder, large, sound = Path(name), Path(name, "large.json"), Path(name, "sound.npy")
        # A child's peak memory starts from its parent's, so this process must stay small.
        with ProcessPoolExecutor(1) as writer:
            writer.submit(_write_inputs, folder).result()
        amp = (_ROOT / "examples/amp/overdrive.nam", f"--stream={_BLOCK}", "--input", sound)
        rows = [
            _measured("`generate`, 10 million weights", "generate", large, "-o", folder / "c"),
            _measured("`build`, the same, with GCC", "build", large, "-o", folder / "c"),
            *(
                _measured(
                    f"`generate`, {n:,} unrolled steps",
                    "generate",
                    folder / f"{n}.json",
                    "-o",
                    folder / "u",
                )
                for n in _UNROLLED_STEPS
            ),
            _measured("`verify`, a million steps of the amplifier", "verify", *amp),
        ]
    print(figures := table(["Work", "Time", "Memory"], rows))
    fill(_ROOT / "docs/limits.md", {"scale": figures})


if __name__ == "__main__":
    main()
