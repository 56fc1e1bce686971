"""ONNX's own node tests, read by lstmc.

`python -m tests.readers.onnx.node_cases [TARGET]` runs them all through the C, and prints the
counts and the refusals.
"""

import sys
import tempfile
import warnings
from collections import defaultdict
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import onnx
from onnx import numpy_helper
from onnx.backend.test.case.node import collect_testcases
from onnx.reference import ReferenceEvaluator

import lstmc
from lstmc.graph import Graph, is_floating
from lstmc.readers.onnx import LOWERINGS
from lstmc.validate import validate

BATCH = 60
# ONNX's own 1e-7 is finer than the rounding of the float32 in which it computed the answers.
ATOL = 1e-6
C_ATOL = 5e-6


@dataclass(frozen=True)
class Reading:
    """One case, with some of its inputs frozen."""

    name: str
    model: lstmc.Model
    inputs: dict
    expected: dict
    rtol: float

    def mismatches(self, got, atol=ATOL):
        def holds(array, want):
            if array.shape != want.shape:
                return False
            if not is_floating(want.dtype):
                return array.dtype == want.dtype and (array == want).all()
            # The answers in 16 bits were rounded at every step, and lstmc computes in 32.
            coarse = {"float16": 4e-3, "bfloat16": 3e-2}.get(want.dtype.name, 0)
            with np.errstate(over="ignore"):
                return np.allclose(
                    array, want.astype(np.float32), max(self.rtol, coarse), atol + coarse, True
                )

        return [f"{self.name}: {k}" for k, want in self.expected.items() if not holds(got[k], want)]


def operations(graph):
    for node in graph.node:
        yield node.op_type
        yield from (op for attribute in node.attribute for op in operations(attribute.g))


def _arrays(declared, values):
    plain = (numpy_helper.to_array(v) if isinstance(v, onnx.TensorProto) else v for v in values)
    return {given.name: np.asarray(value) for given, value in zip(declared, plain, strict=True)}


def _is_outdated(case):
    """Whether this release of onnx expects an answer that a later one has corrected."""
    if case.name == "test_l2normalization_axis_0":
        # NaN for a vector of zeros, and later zeros.
        [(_, [expected])] = case.data_sets
        return bool(np.isnan(expected).any())
    if case.name.startswith("test_qlinearmatmul_") and "_int8_" in case.name:
        # An overflow that wraps, and later one that saturates.
        [(_, [expected])] = case.data_sets
        return -128 not in expected
    return False


def claimed_cases():
    """Those of tensors, all of whose operations have a lowering."""
    with warnings.catch_warnings(action="ignore"):
        cases = collect_testcases(op_type=None)
    return [
        case
        for case in cases
        if LOWERINGS.keys() >= set(operations(case.model.graph))
        and not _is_outdated(case)
        and all(
            v.type.HasField("tensor_type")
            for v in (*case.model.graph.input, *case.model.graph.output)
        )
    ]


def _as_c_takes_them(proto, inputs):
    """Doubles rounded to floats, and ONNX's own answer to those."""
    with np.errstate(all="ignore"):
        rounded = {
            name: array.astype(np.float32).astype(array.dtype) if array.dtype == float else array
            for name, array in inputs.items()
        }
        return rounded, ReferenceEvaluator(proto).run(None, rounded)


def _read(case, live, path):
    proto = onnx.ModelProto.FromString(case.model.SerializeToString())
    given, expected = case.data_sets[0]
    inputs = _arrays(proto.graph.input, given)
    if any(array.dtype == np.float64 for array in inputs.values()):
        inputs, expected = _as_c_takes_them(proto, inputs)
    for name in list(inputs)[live:]:
        proto.graph.initializer.append(numpy_helper.from_array(inputs.pop(name), name))
    path.write_bytes(proto.SerializeToString())
    model = lstmc.load(path, shapes={name: array.shape for name, array in inputs.items()})
    wanted = _arrays(proto.graph.output, expected)
    return Reading(f"{case.name} with {live} live", model, inputs, wanted, case.rtol)


def read_all(cases):
    """The readings of each case, and the faults of those that have none.

    A case is read with every input live, and with its first alone; failing both, with none.
    """
    readings, refusals = {}, {}
    with tempfile.TemporaryDirectory() as folder:
        for case in cases:
            count, found = len(case.model.graph.input), []
            for live in sorted({count, min(count, 1), 0}, reverse=True):
                try:
                    if live or not found:
                        found.append(_read(case, live, Path(folder, "case.onnx")))
                except lstmc.ModelError as error:
                    faults = error.faults
            if found:
                readings[case.name] = found
            else:
                refusals[case.name] = faults
    return readings, refusals


def c_mismatches(readings, **options):
    """Side by side in one graph, the readings share a run of the compiler."""
    inputs, constants, nodes, outputs, given = {}, {}, [], [], {}
    for number, reading in enumerate(readings):
        graph = reading.model._graph
        names = {name: f"{number}.{name}" for name in graph.types}
        inputs |= {names[name]: kind for name, kind in graph.inputs.items()}
        given |= {names[name]: array for name, array in reading.inputs.items()}
        constants |= {names[name]: array for name, array in graph.constants.items()}
        nodes += (replace(n.renaming(names), name=f"{number}.{n.name}") for n in graph.nodes)
        outputs += (names[name] for name in graph.outputs)
    merged = lstmc.Model(validate(Graph(inputs, constants, tuple(nodes), tuple(outputs))))
    got = merged.compile(**options).run(given)
    return [
        mismatch
        for number, reading in enumerate(readings)
        for mismatch in reading.mismatches(
            {k: got[f"{number}.{k}"] for k in reading.expected}, C_ATOL
        )
    ]


def main(target="cortex-a53"):
    readings, refusals = read_all(cases := claimed_cases())
    live = [reading for found in readings.values() for reading in found if reading.inputs]
    batches = (live[start : start + BATCH] for start in range(0, len(live), BATCH))
    wrong = [mismatch for batch in batches for mismatch in c_mismatches(batch, target=target)]
    by_cause = defaultdict(list)
    for name, faults in refusals.items():
        by_cause[faults[0].op or "", faults[0].cause].append(name)
    for (op, cause), names in sorted(by_cause.items()):
        print(f"{len(names):4} {op}: {cause} ({names[0]})")
    folded = sum(not found[0].inputs for found in readings.values())
    print(
        f"{len(cases)} cases: {len(refusals)} refused, {folded} read only with every input frozen"
    )
    print(
        f"{len(live)} readings of the others ran on {target}, and {len(wrong)} are wrong",
        *wrong,
        sep="\n",
    )
    return bool(wrong)


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
