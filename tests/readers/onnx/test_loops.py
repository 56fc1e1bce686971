"""Loop and Scan, against ONNX Runtime."""

import onnx
import onnxruntime
import pytest

import lstmc
from tests.support import assert_c_matches_golden, assert_close, random_inputs, refusal_of

PRELUDE = """
    zero = Constant<value_int = 0>()
    one = Constant<value_int = 1>()
    five = Constant<value_int = 5>()
    first = Constant<value_ints = [0]>()
    end = Constant<value_ints = [99]>()
    yes = Constant<value = bool {1}>()
    zeros = Constant<value = float[2, 3] {0, 0, 0, 0, 0, 0}>()
"""


def loop(statements, *, start="zeros", carried="float[2, 3]", count="five", test="Identity(go)"):
    """`statements` give `next` and `step` from the counter `i` and the carried `h`."""
    return f"""
        last, y = Loop({count}, yes, {start})<body = b (int64 i, bool go, {carried} h)
            => (bool again, {carried} next, step) {{
            {statements}
            again = {test}
        }}>
    """


def leaky(index="i"):
    return f"""
        row = Gather(x, {index})
        sum = Add(h, row)
        next = Tanh(sum)
        step = Mul(next, gain)
    """


ROLLED = {
    "reads_at_the_counter": loop(leaky()),
    "reads_backwards": loop("k = Add(i, one) j = Sub(five, k)" + leaky("j")),
    "reads_out_of_order": loop("k = Mul(i, i) j = Mod(k, five)" + leaky("j")),
    "ends_by_its_condition": loop(
        leaky() + "j = Add(i, one) k = Add(j, j)", count='""', test="Less(k, five)"
    ),
    "computes_with_the_counter": loop("t = Cast<to = 1>(i) next = Add(h, gain) step = Mul(h, t)"),
    "writes_by_slice_and_concat": loop(
        """
        at = Unsqueeze(i, first)
        after = Add(at, one)
        row = Slice(x, at, after)
        step = Sigmoid(row)
        head = Slice(h, first, at)
        tail = Slice(h, after, end)
        next = Concat<axis = 0>(head, step, tail)
        """,
        start="x",
        carried="float[5, 2, 3]",
    ),
    "appends_to_a_sequence": """
        rows = SplitToSequence<axis = 0, keepdims = 0>(x)
        none = SequenceEmpty()
        last, all = Loop(five, yes, zeros, none)<body = b
            (int64 i, bool go, float[2, 3] h, seq(float[2, 3]) old)
            => (bool again, float[2, 3] next, seq(float[2, 3]) new) {
            row = SequenceAt(rows, i)
            sum = Add(h, row)
            next = Tanh(sum)
            new = SequenceInsert(old, next)
            again = Identity(go)
        }>
        y = ConcatFromSequence<axis = 1, new_axis = 1>(all)
    """,
    "scans_other_axes_in_both_directions": """
        turned = Transpose<perm = [1, 0, 2]>(x)
        last, y = Scan(zeros, x, turned)<num_scan_inputs = 2, scan_input_axes = [0, 1],
            scan_input_directions = [0, 1], scan_output_axes = [-1], scan_output_directions = [1],
            body = b (float[2, 3] h, float[2, 3] a, float[2, 3] c)
            => (float[2, 3] next, float[2, 3] step) {
            sum = Add(h, a)
            next = Mul(sum, c)
            step = Mul(sum, gain)
        }>
    """,
}
UNROLLED = {
    "differs_in_one_pass": loop(
        """
        special = Equal(i, one)
        row = Gather(x, i)
        next = If(special)<then_branch = t () => (float[2, 3] a) {a = Mul(h, row)},
                           else_branch = e () => (float[2, 3] c) {c = Add(h, row)}>
        step = Identity(next)
        """
    ),
    "reads_what_an_earlier_pass_listed": """
        start = Gather(x, zero)
        some = SequenceConstruct(start)
        last, all = Loop(five, yes, start, some)<body = b
            (int64 i, bool go, float[2, 3] h, seq(float[2, 3]) old)
            => (bool again, float[2, 3] next, seq(float[2, 3]) new) {
            before = SequenceAt(old, i)
            next = Add(h, before)
            new = SequenceInsert(old, h)
            again = Identity(go)
        }>
        y = ConcatFromSequence<axis = 0>(all)
    """,
}


def saved(tmp_path, statements):
    model = onnx.parser.parse_model(f"""
        <ir_version: 8, opset_import: ["" : 17]>
        g (float[5, 2, 3] x, float[3] gain) => (last, y) {{ {PRELUDE} {statements} }}
    """)
    onnx.save(model, tmp_path / "loop.onnx")
    return tmp_path / "loop.onnx"


@pytest.mark.parametrize("name", [*ROLLED, *UNROLLED])
def test_a_loop_means_what_it_does_in_onnx_runtime(tmp_path, name):
    path = saved(tmp_path, (ROLLED | UNROLLED)[name])
    model = lstmc.load(path)
    data = random_inputs(model)
    want = onnxruntime.InferenceSession(path).run(None, data)
    assert_close(model.evaluate(data), dict(zip(model.outputs, want, strict=True)))
    ops = [node.op for node in model._graph.nodes]
    assert ops.count("scan") == (name in ROLLED)
    if name in ROLLED and name != "reads_out_of_order":
        assert "concat" not in ops


def test_a_loop_runs_in_c(tmp_path):
    path = saved(tmp_path, ROLLED["scans_other_axes_in_both_directions"])
    assert_c_matches_golden(lstmc.load(path))


@pytest.mark.parametrize(
    ("statements", "words"),
    [
        (loop(leaky() + "top = ReduceMax(step)", test="IsNaN(top)"), "depends on data"),
        (loop(leaky(), count="zero"), "makes no pass"),
        (loop("j = Add(i, one)" + leaky("j")), "index 5 leaves axis 0"),
    ],
)
def test_a_loop_that_c_cannot_run_is_refused(tmp_path, statements, words):
    assert words in refusal_of(lstmc.load, saved(tmp_path, statements))


def test_an_endless_loop_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr("lstmc.building.loops.MOST_PASSES", 20)
    path = saved(tmp_path, loop(leaky("zero"), count='""'))
    assert "has not ended at the limit of 20 passes" in refusal_of(lstmc.load, path)
