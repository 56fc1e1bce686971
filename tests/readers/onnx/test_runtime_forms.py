"""What ONNX Runtime's optimiser and quantizers write, against ONNX Runtime."""

import numpy as np
import onnx
import onnxruntime
import pytest
from onnx import numpy_helper
from onnxruntime import quantization

import lstmc
from tests.support import assert_close, random_inputs, refusal_of

HEADER = '<ir_version: 9, opset_import: ["" : 19, "com.microsoft" : 1]>'
LEVELS = onnxruntime.GraphOptimizationLevel


def saved(path, text, **stored):
    """A shape in `stored` stands for seeded weights."""
    model, random = onnx.parser.parse_model(HEADER + text), np.random.default_rng(1)
    for name, content in stored.items():
        if isinstance(content, tuple):
            content = random.uniform(-0.5, 0.5, content).astype(np.float32)
        model.graph.initializer.append(numpy_helper.from_array(np.asarray(content), name))
    onnx.save(model, path)
    return path


def in_runtime(path, stream):
    """As the file is written, without further fusions."""
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = LEVELS.ORT_DISABLE_ALL
    session = onnxruntime.InferenceSession(path, options)
    calls = [dict(zip(stream, call, strict=True)) for call in zip(*stream.values(), strict=True)]
    calls = [{name: np.asarray(array) for name, array in call.items()} for call in calls]
    results = zip(*(session.run(None, call) for call in calls), strict=True)
    return {y.name: np.stack(r) for y, r in zip(session.get_outputs(), results, strict=True)}


def assert_as_in_runtime(path, atol=5e-6, *, in_c=False):
    model = lstmc.load(path)
    stream, code = random_inputs(model, calls=(8,)), model.compile()
    want = in_runtime(path, stream)
    assert_close(model.evaluate(stream), want, atol)
    assert_close(code.run(stream) if in_c else code.evaluate(stream), want, atol)
    return code


def optimised(path, level):
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level, options.log_severity_level = level, 3
    options.optimized_model_filepath = str(result := path.with_stem("optimised"))
    onnxruntime.InferenceSession(path, options)
    return result


def operations(path):
    return {node.op_type for node in onnx.load(path).graph.node}


CONV = "FusedConv<pads = [1, 0], {}>(x, w, b{})"
CONV_WEIGHTS = {"w": (4, 3, 2), "b": (4,)}
GEMM = "FusedGemm<transB = 1, alpha = 0.5, {}>(x, w, b)"
GEMM_WEIGHTS = {"w": (4, 3), "b": (4,)}
NORM_WEIGHTS = {"s": (1, 2, 4), "g": (4,), "b": (4,), "c": (4,)}
FUSED = [
    (CONV.format('activation = "Relu"', ", z"), [1, 3, 5], {**CONV_WEIGHTS, "z": (1, 4, 5)}),
    *(
        (CONV.format(f"activation = {rest}", ""), [1, 3, 5], CONV_WEIGHTS)
        for rest in (
            '"Tanh"',
            '"Clip", activation_params = [-0.2, 0.3]',
            '"LeakyRelu", activation_params = [0.3]',
            '"HardSigmoid", activation_params = [0.9, 0.4]',
        )
    ),
    *(
        (GEMM.format(f"activation = {rest}"), [2, 3], GEMM_WEIGHTS)
        for rest in (
            '"Sigmoid"',
            '"Elu", activation_alpha = 0.7',
            '"Selu", activation_alpha = 0.7, activation_gamma = 1.2',
            '"HardSigmoid", activation_alpha = 0.9, activation_beta = 0.4',
        )
    ),
    ("FusedMatMul<transB = 1, alpha = 0.25>(x, w)", [2, 5, 3], {"w": (4, 3)}),
    ("FusedMatMul<transA = 1>(x, x)", [2, 5, 3], {}),
    ("FusedMatMul<transBatchA = 1, transBatchB = 1, transA = 1>(x, x)", [2, 3, 4, 5], {}),
    ("FusedMatMul<transBatchA = 1>(x, w)", [2, 3, 4], {"w": (3, 4, 5)}),
    ("Gelu(x)", [2, 4], {}),
    ("BiasGelu(x, b)", [2, 4], {"b": (4,)}),
    ("FastGelu(x, b)", [2, 4], {"b": (4,)}),
    ("QuickGelu(x)", [2, 4], {}),
    ("QuickGelu<alpha = 1.0>(x)", [2, 4], {}),
    ("SkipLayerNormalization<epsilon = 0.1>(x, s, g, b, c)", [1, 2, 4], NORM_WEIGHTS),
    ("SkipSimplifiedLayerNormalization<epsilon = 0.1>(x, s, g, c)", [1, 2, 4], NORM_WEIGHTS),
]


@pytest.mark.parametrize(("call", "shape", "weights"), FUSED, ids=[case[0] for case in FUSED])
def test_a_fused_operation(tmp_path, call, shape, weights):
    text = f"g (float{shape} x) => (y) {{ y = com.microsoft.{call} }}"
    assert_as_in_runtime(saved(tmp_path / "fused.onnx", text, **weights))


@pytest.mark.parametrize(("bits", "zero_points"), [(4, '""'), (4, "z"), (8, "z"), (2, '""')])
def test_weights_in_blocks(tmp_path, bits, zero_points):
    """The last of the three blocks is not full."""
    text = f"""g (float[2, 40] x) => (y) {{
        y = com.microsoft.MatMulNBits<K = 40, N = 5, bits = {bits}, block_size = 16>(
            x, w, s, {zero_points}, "", b)
    }}"""
    random = np.random.default_rng(0)
    weights = {
        "w": random.integers(0, 256, (5, 3, 2 * bits), np.uint8),
        "z": random.integers(0, 256, (5, -(-3 * bits // 8)), np.uint8),
        "s": random.uniform(0.001, 0.01, (5, 3)).astype(np.float32),
    }
    assert_as_in_runtime(saved(tmp_path / "blocks.onnx", text, **weights, b=(5,)), 2e-5)


def test_the_sum_that_a_skip_normalisation_also_gives(tmp_path):
    text = """g (float[1, 2, 4] x) => (y, total) {
        n, "", "", total = com.microsoft.SkipLayerNormalization<epsilon = 0.1>(x, s, g, b, c)
        y = SimplifiedLayerNormalization<epsilon = 0.2>(n, g)
    }"""
    assert_as_in_runtime(saved(tmp_path / "skip.onnx", text, **NORM_WEIGHTS))


def test_an_unknown_fused_activation_is_refused(tmp_path):
    call = GEMM.format('activation = "ScaledTanh"')
    text = f"g (float[2, 3] x) => (y) {{ y = com.microsoft.{call} }}"
    assert "'ScaledTanh'" in refusal_of(
        lstmc.load, saved(tmp_path / "m.onnx", text, **GEMM_WEIGHTS)
    )


def test_channels_in_blocks_are_refused_with_the_level_to_use(tmp_path):
    text = "g (float[1, 8, 2, 2] x) => (y) { y = com.microsoft.nchwc.ReorderInput(x) }"
    assert "ORT_ENABLE_EXTENDED" in refusal_of(lstmc.load, saved(tmp_path / "m.onnx", text))


@pytest.fixture
def network(tmp_path):
    """With most of the operations that the quantizers and the optimiser treat."""
    text = """g (float[1, 4, 2, 12] x) => (float[1, 5] y, float[1, 16, 1, 1] mean) {
        c = Conv<pads = [0, 1, 0, 1]>(x, K, b)
        r = LeakyRelu<alpha = 0.2>(c)
        most = MaxPool<kernel_shape = [2, 2], strides = [2, 2]>(r)
        average = AveragePool<kernel_shape = [2, 2], strides = [2, 2]>(r)
        gate = Sigmoid(average)
        gated = Mul(most, gate)
        both = Concat<axis = 1>(gated, average)
        mean = GlobalAveragePool(both)
        line = Reshape(both, line_shape)
        steps = Transpose<perm = [2, 0, 1]>(line)
        "", h = LSTM<hidden_size = 16>(steps, W, R)
        product = MatMul(h, D)
        sums = Add(product, d)
        row = Reshape(sums, row_shape)
        hidden = Gemm<transB = 1>(row, E, e)
        positive = Relu(hidden)
        logits = Gemm(positive, F, f)
        y = Softmax(logits)
    }"""
    weights = {"K": (8, 4, 1, 3), "b": (8,), "W": (1, 64, 16), "R": (1, 64, 16), "D": (16, 12)}
    weights |= {"d": (12,), "E": (16, 12), "e": (16,), "F": (16, 5), "f": (5,)}
    shapes = {"line_shape": np.array([1, 16, 6]), "row_shape": np.array([1, 12])}
    return saved(tmp_path / "float.onnx", text, **weights, **shapes)


def quantized(path, form, activations, weights="QInt8", **options):
    class Samples(quantization.CalibrationDataReader):
        calls = iter({"x": x} for x in random_inputs(lstmc.load(path), calls=(8,))["x"])

        def get_next(self):
            return next(self.calls, None)

    quantization.quantize_static(
        path,
        result := path.with_stem("static"),
        Samples(),
        quantization.QuantFormat[form],
        activation_type=quantization.QuantType[activations],
        weight_type=quantization.QuantType[weights],
        # With all eight bits, ONNX Runtime's products saturate on x86 processors without VNNI.
        reduce_range=True,
        **options,
    )
    return result


def test_a_network_after_the_optimiser(network):
    path = optimised(network, LEVELS.ORT_ENABLE_EXTENDED)
    assert {"FusedConv", "FusedGemm"} <= operations(path)
    assert_as_in_runtime(path, in_c=True)


@pytest.mark.parametrize(("activations", "per_channel"), [("QUInt8", False), ("QInt8", True)])
def test_the_qoperator_form(network, activations, per_channel):
    path = quantized(network, "QOperator", activations, per_channel=per_channel)
    kinds = "Conv MatMul Add Mul Sigmoid LeakyRelu Concat AveragePool GlobalAveragePool Softmax"
    assert {"QGemm", *(f"QLinear{kind}" for kind in kinds.split())} <= operations(path)
    code = assert_as_in_runtime(path, 0.012, in_c=True)
    weighted = [layer.precision for layer in code.report().layers if layer.parameters > 50]
    assert weighted == ["integer", "f32", "integer", "integer", "integer"]


@pytest.mark.parametrize("form", ["QDQ", "QOperator"])
def test_integers_after_the_optimiser(network, form):
    path = optimised(quantized(network, form, "QUInt8"), LEVELS.ORT_ENABLE_ALL)
    assert "QLinearConv" in operations(path)
    assert_as_in_runtime(path, 0.012)


def test_dynamic_quantization_after_the_optimiser(tmp_path):
    text = """g (float[1, 16] x) => (float[1, 8] y, float[1, 4] z) {
        product = MatMul(x, A)
        y = Add(product, a)
        z = MatMul(x, B)
    }"""
    source = saved(tmp_path / "float.onnx", text, A=(16, 8), a=(8,), B=(16, 4))
    quantization.quantize_dynamic(source, source, per_channel=True, reduce_range=True)
    path = optimised(source, LEVELS.ORT_ENABLE_ALL)
    assert "MatMulIntegerToFloat" in operations(path)
    layers = assert_as_in_runtime(path, 0.03).report().layers
    assert {layer.precision for layer in layers if layer.parameters > 50} == {"int8"}


def test_qgemm_scales_its_bias_by_alpha_and_may_give_floats(tmp_path):
    text = """g (uint8[3, 2] x) => (y) <float s = {0.1}, uint8 xz = {1}, int8 wz = {0},
        int8[3, 2] w = {1, -2, 3, 4, -5, 6}, int32[2] b = {40, -70}> {
        y = com.microsoft.QGemm<alpha = 0.5, transA = 1>(x, s, xz, w, s, wz, b)
    }"""
    assert_as_in_runtime(saved(tmp_path / "gemm.onnx", text))


def test_qlinear_where(tmp_path):
    text = """g (bool[6] c, uint8[6] a, uint8[6] b) => (y)
        <float s = {0.5}, float t = {0.3}, float u = {0.1}, uint8 one = {1}, uint8 nine = {9}> {
        y = com.microsoft.QLinearWhere(c, a, s, one, b, t, one, u, nine)
    }"""
    assert_as_in_runtime(saved(tmp_path / "where.onnx", text))


@pytest.mark.parametrize("weights", ["QInt8", "QUInt16"])
def test_pairs_in_uint16(network, weights):
    path = quantized(network, "QDQ", "QUInt16", weights)
    assert_as_in_runtime(path, 2e-4, in_c=True)
    # The products that ONNX Runtime fuses round their inputs to 8 bits.
    assert_as_in_runtime(optimised(path, LEVELS.ORT_ENABLE_EXTENDED), 2e-3)


@pytest.mark.parametrize("use", ["Identity(q)", "Cast<to = 1>(q)", "DequantizeLinear(q, s)"])
def test_uint16_that_is_seen_outside_a_pair_is_refused(tmp_path, use):
    text = f"""g (float[2] x) => (y) <float s = {{0.1}}, uint16 zero = {{7}}> {{
        q = QuantizeLinear(x, s, zero)
        y = {use}
    }}"""
    assert "'zero' is uint16" in refusal_of(lstmc.load, saved(tmp_path / "m.onnx", text))


INTEGER_PRODUCTS = {
    "ConvInteger": ([1, 4, 9], (8, 4, 3), [1, 8, 1]),
    "MatMulInteger": ([2, 16], (16, 8), [1, 8]),
}


def integer_product(path, op, rounding, bias):
    x_shape, w_shape, column = INTEGER_PRODUCTS[op]
    text = f"""g (float{x_shape} x) => (y) <float step = {{0.01}}, uint8 w_zero = {{60}}> {{
        {rounding}
        sums = {op}(q, w, zero, w_zero)
        both = Mul(scale, step)
        {bias}
        column = Reshape(whole, shape)
        biased = Add(sums, column)
        real = Cast<to = 1>(biased)
        y = Mul(real, both)
    }}"""
    weights = np.random.default_rng(0).integers(0, 128, w_shape, np.uint8)
    return saved(path, text, w=weights, b=(8,), shape=np.array(column))


DYNAMIC = "q, scale, zero = DynamicQuantizeLinear(x)"
STATIC = """scale = Constant<value = float {0.03}>()
    zero = Constant<value = uint8 {120}>()
    q = QuantizeLinear(x, scale, zero)"""
DIVIDED = "steps = Div(b, both)  floored = Floor(steps)  whole = Cast<to = 6>(floored)"
STORED = "whole = Constant<value = int32[8] {900, -800, 700, 0, 5, -3000, 1, 2}>()"


@pytest.mark.parametrize("op", INTEGER_PRODUCTS)
def test_a_bias_in_int32_leaves_dynamic_weights_in_bytes(tmp_path, op):
    code = assert_as_in_runtime(integer_product(tmp_path / "m.onnx", op, DYNAMIC, DIVIDED), 0.04)
    assert [layer.precision for layer in code.report().layers if layer.parameters > 50] == ["int8"]


@pytest.mark.parametrize("op", INTEGER_PRODUCTS)
def test_sums_of_integers_with_a_fixed_scale_are_exact(tmp_path, op):
    assert_as_in_runtime(integer_product(tmp_path / "m.onnx", op, STATIC, STORED), in_c=True)


def test_an_int32_bias_that_ignores_the_dynamic_scale_is_refused(tmp_path):
    path = integer_product(tmp_path / "m.onnx", "MatMulInteger", DYNAMIC, STORED)
    assert "'DynamicQuantizeLinear' is not supported" in refusal_of(lstmc.load, path)
