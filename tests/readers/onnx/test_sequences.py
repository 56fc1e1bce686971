"""SplitToSequence, against ONNX Runtime, for which the exporters write it."""

import numpy as np
import onnx
import onnxruntime
import pytest

import lstmc
from tests.support import assert_close

X = {"x": np.random.default_rng(0).standard_normal((2, 3, 4), np.float32)}


def saved(tmp_path, split, keepdims):
    model = onnx.parser.parse_model(f"""
        <ir_version: 8, opset_import: ["" : 17]>
        g (float[2, 3, 4] x) => (y) {{
            split = Constant<value = {split or "int64 {1}"}>()
            first = Constant<value = int64 {{0}}>()
            parts = SplitToSequence<axis = -2, keepdims = {keepdims}>(x{", split" if split else ""})
            part = SequenceAt(parts, first)
            y = Softmax<axis = 1>(part)
        }}
    """)
    onnx.save(model, tmp_path / "split.onnx")
    return tmp_path / "split.onnx"


@pytest.mark.parametrize("keepdims", [0, 1])
@pytest.mark.parametrize("split", [None, "int64 {1}", "int64[3] {1, 1, 1}", "int64[2] {2, 1}"])
def test_the_parts_have_the_axes_of_onnx_runtime(tmp_path, split, keepdims):
    path = saved(tmp_path, split, keepdims)
    [want] = onnxruntime.InferenceSession(path).run(None, X)
    model = lstmc.load(path)
    assert model.outputs["y"].shape == want.shape
    assert_close(model.evaluate(X), {"y": want})


def test_longer_parts_keep_their_axis_as_the_specification_says(tmp_path):
    assert lstmc.load(saved(tmp_path, "int64 {2}", 0)).outputs["y"].shape == (2, 2, 4)
