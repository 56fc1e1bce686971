"""Models that ONNX Runtime's own tools have narrowed, against ONNX Runtime."""

from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pytest
from onnx import helper, numpy_helper
from onnxruntime import quantization
from onnxruntime.transformers.float16 import convert_float_to_float16

import lstmc
from tests.support import assert_close

# With all eight, ONNX Runtime's own products saturate on x86 processors without VNNI.
SEVEN_BITS = {"reduce_range": True}
STREAM = {"x": np.random.default_rng(0).standard_normal((6, 1, 8, 10)).astype(np.float32)}


@pytest.fixture
def source(tmp_path):
    shapes = {
        "K": (16, 8, 3),
        "b": (16,),
        "W": (1, 128, 16),
        "R": (1, 128, 32),
        "D": (32, 12),
        "d": (12,),
    }
    random = np.random.default_rng(1)
    stored = {
        name: random.uniform(-0.3, 0.3, shape).astype(np.float32) for name, shape in shapes.items()
    }
    nodes = [
        helper.make_node("Conv", ["x", "K", "b"], ["conv"], "conv", pads=[1, 1]),
        helper.make_node("Relu", ["conv"], ["relu"]),
        helper.make_node("Transpose", ["relu"], ["steps"], perm=[2, 0, 1]),
        helper.make_node("LSTM", ["steps", "W", "R"], ["", "h"], "lstm", hidden_size=32),
        helper.make_node("MatMul", ["h", "D"], ["sums"], "head"),
        helper.make_node("Add", ["sums", "d"], ["y"]),
    ]
    x, y = (
        helper.make_tensor_value_info(n, 1, s) for n, s in (("x", (1, 8, 10)), ("y", (1, 1, 12)))
    )
    graph = helper.make_graph(
        nodes, "net", [x], [y], [numpy_helper.from_array(a, k) for k, a in stored.items()]
    )
    onnx.save(
        helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8),
        path := tmp_path / "float.onnx",
    )
    return path


def precisions(path: Path, atol):
    """Of the layers with weights, once the C has matched ONNX Runtime and the golden model."""
    session, code = (
        onnxruntime.InferenceSession(path),
        lstmc.load(path).compile(target="cortex-a76"),
    )
    want = np.stack([session.run(None, {"x": x})[0] for x in STREAM["x"]])
    assert_close(code.run(STREAM), {"y": want}, atol=atol)
    assert code.verify().passed
    return [layer.precision for layer in code.report().layers if layer.parameters > 100]


def test_float16(source):
    onnx.save(convert_float_to_float16(onnx.load(source), keep_io_types=True), source)
    assert precisions(source, 2e-3) == ["f16"] * 3


@pytest.mark.parametrize("per_channel", [False, True])
def test_dynamic_quantization(source, per_channel):
    quantization.quantize_dynamic(
        source, path := source.with_stem("dynamic"), ["LSTM", "MatMul"], per_channel, **SEVEN_BITS
    )
    assert precisions(path, 0.02) == ["f32", "int8", "int8"]


@pytest.mark.parametrize("per_channel", [False, True])
def test_dynamic_weights_with_zero_points_stay_in_bytes(source, per_channel):
    options = {"weight_type": quantization.QuantType.QUInt8, "per_channel": per_channel}
    quantization.quantize_dynamic(source, path := source.with_stem("dynamic"), **options)
    # ONNX Runtime gives an LSTM signed weights, whatever was asked for.
    assert precisions(path, 0.03) == ["uint8", "int8", "uint8"]


@pytest.mark.parametrize("activations", ["QInt8", "QUInt8"])
def test_pairs_of_quantize_and_dequantize(source, activations):
    class Samples(quantization.CalibrationDataReader):
        calls = iter({"x": x} for x in STREAM["x"])

        def get_next(self):
            return next(self.calls, None)

    options = {
        "activation_type": quantization.QuantType[activations],
        "per_channel": True,
        **SEVEN_BITS,
    }
    quantization.quantize_static(source, path := source.with_stem("static"), Samples(), **options)
    assert precisions(path, 0.02) == ["integer", "f32", "integer"]
    assert lstmc.load(path).notes == ()


@pytest.mark.parametrize(("op", "rank"), [("Gemm", 2), ("Conv", 4)])
@pytest.mark.parametrize(("bias_scale", "want"), [(0.01, 41), (0.02, 81)])
def test_a_bias_keeps_its_own_scale_and_a_mismatch_is_noted(tmp_path, op, rank, bias_scale, want):
    shape = [1] * rank
    model = onnx.parser.parse_model(f"""
        <ir_version: 8, opset_import: ["" : 17]>
        g (uint8{shape} x) => (uint8{shape} y)
        <float step = {{0.1}}, float bias_step = {{{bias_scale}}},
         int8{shape} w = {{10}}, int32[1] b = {{400}}> {{
            real_x = DequantizeLinear(x, step)
            real_w = DequantizeLinear(w, step)
            real_b = DequantizeLinear(b, bias_step)
            [head] real_y = {op}(real_x, real_w, real_b)
            y = QuantizeLinear(real_y, step)
        }}
    """)
    onnx.save(model, tmp_path / "pairs.onnx")
    loaded = lstmc.load(tmp_path / "pairs.onnx")
    assert loaded.compile().evaluate(np.ones(shape, np.uint8))["y"].item() == want
    noted = [note for note in loaded.notes if "A bias of 'head'" in note and "up to 4," in note]
    assert len(noted) == len(loaded.notes) == (bias_scale != 0.01)
