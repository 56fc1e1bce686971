"""TFLite's built-in operators: the reader and the golden model against LiteRT."""

import numpy as np
import pytest

import lstmc
from tests.readers.tflite.flatbuffer import Flatbuffer, interpreted
from tests.support import assert_close, random_inputs, refusal_of

RANDOM = np.random.default_rng(0)
# A tuple is a live input of that shape.
X, IMAGE = (2, 3, 4), (1, 6, 4, 4)
SAME, VALID, RELU, RELU1, RELU6 = 0, 1, 1, 2, 3
WINDOW = {"strideH": 2, "strideW": 1, "filterHeight": 3, "filterWidth": 2}


@pytest.fixture(autouse=True)
def _reseeded():
    """A test draws the same numbers whichever tests ran before it."""
    RANDOM.bit_generator.state = np.random.default_rng(1).bit_generator.state


def ints(*values):
    return np.array(values[0] if len(values) == 1 else values, np.int32)


def floats(*shape):
    return RANDOM.uniform(-1, 1, shape).astype(np.float32)


def case(kind, operands, options=None, *, result="float32", count=1, **fields):
    return pytest.param(kind, operands, options, result, count, fields, id=kind)


UNARY = "ABS CEIL COS ELU EXP FLOOR HARD_SWISH LOGISTIC LOG_SOFTMAX NEG RELU RELU6 RELU_0_TO_1 RELU_N1_TO_1 ROUND SIGN SIN SQUARE TANH ZEROS_LIKE"  # noqa: E501
BINARY = ("FLOOR_DIV", "FLOOR_MOD", "MAXIMUM", "MINIMUM", "PRELU", "SQUARED_DIFFERENCE")
COMPARISONS = ("EQUAL", "GREATER", "GREATER_EQUAL", "LESS", "LESS_EQUAL", "NOT_EQUAL")
CASES = [
    *(case(kind, [X]) for kind in UNARY.split()),
    *(case(kind, [X, (3, 1)]) for kind in BINARY),
    *(case(kind, [X, (4,)], result="bool") for kind in COMPARISONS),
    *(
        case(k.upper(), [X, (4,)], k, fusedActivationFunction=RELU1)
        for k in ("Add", "Sub", "Mul", "Div")
    ),
    *(
        case(kind, [X, ints(-1, 0, 2)], "Reducer", keepDims=kind == "SUM")
        for kind in ("MEAN", "SUM", "REDUCE_MAX", "REDUCE_MIN", "REDUCE_PROD")
    ),
    case("ADD_N", [X, X, X]),
    case("ARG_MAX", [X, ints(1)], "ArgMax", result="int32", outputType=2),
    case("ARG_MIN", [X, ints(-1)], "ArgMin", result="int64", outputType=4),
    case("CAST", [X], result="int32"),
    case("GELU", [X], "Gelu", approximate=True),
    case("GELU", [X]),
    case("LEAKY_RELU", [X], "LeakyRelu", alpha=0.3),
    case("SOFTMAX", [X], "Softmax", beta=0.7),
    case("L2_NORMALIZATION", [IMAGE], "L2Norm"),
    case(
        "LOCAL_RESPONSE_NORMALIZATION",
        [IMAGE],
        "LocalResponseNormalization",
        radius=1,
        bias=2,
        alpha=0.5,
        beta=0.75,
    ),
    case("SELECT", [np.array([True, False]), X, X]),
    case("SELECT_V2", [np.array([True, False, True, True]), X, (3, 1)]),
    case("FULLY_CONNECTED", [X, floats(5, 4), floats(5)], "FullyConnected", keepNumDims=True),
    case(
        "FULLY_CONNECTED", [X, floats(5, 6), None], "FullyConnected", fusedActivationFunction=RELU
    ),
    case("FULLY_CONNECTED", [X, (5, 4), (5,)], "FullyConnected"),
    case("BATCH_MATMUL", [X, (2, 5, 3)], "BatchMatMul", adjX=True, adjY=True),
    case(
        "CONV_2D",
        [IMAGE, floats(6, 3, 2, 2), floats(6)],
        "Conv2D",
        padding=SAME,
        strideH=2,
        strideW=1,
    ),
    case(
        "CONV_2D",
        [IMAGE, floats(3, 2, 2, 4), floats(3)],
        "Conv2D",
        padding=VALID,
        strideH=1,
        strideW=2,
        dilationHFactor=3,
        fusedActivationFunction=RELU6,
    ),
    *(
        case(
            "TRANSPOSE_CONV",
            [ints(1, height, width, 3), floats(3, 3, 4, 4), IMAGE, floats(3)],
            "TransposeConv",
            padding=padding,
            strideH=2,
            strideW=1,
            fusedActivationFunction=RELU,
        )
        for padding, height, width in ((SAME, 12, 4), (SAME, 11, 4), (VALID, 13, 7), (VALID, 14, 7))
    ),
    case(
        "DEPTHWISE_CONV_2D",
        [IMAGE, floats(1, 2, 3, 8), floats(8)],
        "DepthwiseConv2D",
        strideH=1,
        strideW=2,
        depthMultiplier=2,
        dilationHFactor=2,
    ),
    *(
        case(f"{kind}_POOL_2D", [IMAGE], "Pool2D", padding=padding, **WINDOW)
        for kind in ("AVERAGE", "MAX", "L2")
        for padding in (SAME, VALID)
    ),
    *(
        case(kind, [IMAGE, ints(7, 9)], options, **mode)
        for kind, options in (
            ("RESIZE_BILINEAR", "ResizeBilinear"),
            ("RESIZE_NEAREST_NEIGHBOR", "ResizeNearestNeighbor"),
        )
        for mode in ({}, {"alignCorners": True}, {"halfPixelCenters": True})
    ),
    case("EMBEDDING_LOOKUP", [ints(2, 0, 2), (3, 4)]),
    case("GATHER", [X, ints([2, 0], [1, 1])], "Gather", axis=1, batchDims=1),
    case("CONCATENATION", [X, (2, 1, 4)], "Concatenation", axis=-2),
    case("PACK", [X, X], "Pack", valuesCount=2, axis=-1),
    case("UNPACK", [X], "Unpack", count=3, num=3, axis=1),
    case("SPLIT", [ints(-1), X], "Split", count=2, numSplits=2),
    case("SPLIT_V", [X, ints(1, -1), ints(2)], "SplitV", count=2, numSplits=2),
    case("RESHAPE", [X], "Reshape", newShape=[4, -1]),
    case("SQUEEZE", [(1, 3, 1)], "Squeeze", squeezeDims=[-1]),
    case("EXPAND_DIMS", [X, ints(-2)]),
    case("TRANSPOSE", [X, ints(2, 0, 1)]),
    case("SLICE", [X, ints(1, 1, 0), ints(1, -1, 3)]),
    case(
        "STRIDED_SLICE",
        [X, ints(-1, 0, 3), ints(0, 0, 0), ints(1, 1, -2)],
        "StridedSlice",
        shrinkAxisMask=1,
        beginMask=2,
        endMask=6,
    ),
    case(
        "STRIDED_SLICE",
        [X, ints(0, 0, 1), ints(0, 0, 3), ints(1, 1, 1)],
        "StridedSlice",
        ellipsisMask=1,
        newAxisMask=2,
    ),
    case(
        "STRIDED_SLICE",
        [X, ints(0, 1, 1), ints(1, 2, 2), ints(1, 1, 1)],
        "StridedSlice",
        offset=True,
    ),
    case("PAD", [X, ints([0, 1], [2, 0], [0, 0])]),
    case("PADV2", [X, ints([0, 1], [2, 0], [0, 0]), floats(1)]),
    *(case("MIRROR_PAD", [X, ints([0, 1], [2, 0], [1, 1])], "MirrorPad", mode=m) for m in (0, 1)),
    case("TILE", [X, ints(1, 2, 3)]),
    case("REVERSE_V2", [X, ints([1])]),
    case("BROADCAST_TO", [(3, 1), ints(X)]),
    case("DYNAMIC_UPDATE_SLICE", [X, (1, 2, 2), ints(1, 2, 1)]),
    case("DEPTH_TO_SPACE", [IMAGE], "DepthToSpace", blockSize=2),
    case("SPACE_TO_DEPTH", [IMAGE], "SpaceToDepth", blockSize=2),
    case("SPACE_TO_BATCH_ND", [(2, 6, 4, 3), ints(3, 2), ints([1, 2], [0, 2])]),
    case("BATCH_TO_SPACE_ND", [(12, 2, 3, 2), ints(3, 2), ints([1, 0], [0, 2])]),
]


def loaded(file, folder):
    (path := folder / "model.tflite").write_bytes(file.content())
    return lstmc.load(path)


@pytest.mark.parametrize(("kind", "operands", "options", "result", "count", "fields"), CASES)
def test_against_litert(tmp_path, kind, operands, options, result, count, fields):
    file = Flatbuffer()
    given = [file.input(*each) if isinstance(each, tuple) else each for each in operands]
    file.operator(kind, given, [file.tensor(dtype=result) for _ in range(count)], options, **fields)
    model = loaded(file, tmp_path)
    stream = {name: 3 * array for name, array in random_inputs(model, calls=(2,)).items()}
    # This one reference kernel leaves out its window's last element, unlike the default kernel.
    want = interpreted(file.content(), stream, reference=not kind.startswith("LOCAL"))
    assert_close(model.evaluate(stream), want, atol=2e-5)


def quantized_product(kind, bias_factor=1):
    file, steps = Flatbuffer(), RANDOM.uniform(0.002, 0.004, 6)
    x = file.input(*IMAGE, dtype="int8", scale=0.02, zero_point=-9)
    shape = (6, 3, 2, 4) if kind == "CONV_2D" else (6, 24)
    weights = file.constant(RANDOM.integers(-127, 128, shape, np.int8), scale=steps)
    bias = file.constant(
        RANDOM.integers(-9000, 9000, 6, np.int32), scale=steps * 0.02 * bias_factor
    )
    y = file.tensor(dtype="int8", scale=0.01, zero_point=-100)
    options = (
        {"options": "Conv2D", "strideH": 1, "strideW": 2}
        if kind == "CONV_2D"
        else {"options": "FullyConnected"}
    )
    file.operator(kind, [x, weights, bias], [y], fusedActivationFunction=RELU, **options)
    return file


@pytest.mark.parametrize("kind", ["CONV_2D", "FULLY_CONNECTED"])
def test_integer_products(tmp_path, kind):
    file, stream = quantized_product(kind), {"t0": RANDOM.integers(-128, 128, (4, *IMAGE), np.int8)}
    code = loaded(file, tmp_path).compile(target="cortex-m4")
    assert [layer.precision for layer in code.report().layers if layer.precision] == ["integer"]
    assert_close(code.run(stream), code.evaluate(stream), atol=0, rtol=0)
    assert_close(code.evaluate(stream), interpreted(file.content(), stream), atol=1, rtol=0)
    assert loaded(file, tmp_path).notes == ()


@pytest.mark.parametrize("kind", ["CONV_2D", "FULLY_CONNECTED"])
@pytest.mark.parametrize("factor", [1.2, 9])
def test_a_bias_with_a_scale_of_its_own_keeps_it_and_is_noted(tmp_path, kind, factor):
    file = quantized_product(kind, factor)
    stream = {"t0": RANDOM.integers(-128, 128, (4, *IMAGE), np.int8)}
    model, bias = loaded(file, tmp_path), file.tensors[2]
    got = model.compile().evaluate(stream)
    assert np.abs(got["t3"] - interpreted(file.content(), stream)["t3"].astype(int)).max() > 3

    # LiteRT agrees once the same real bias is stored by the scale that it assumes.
    integers, scales = file.buffers[bias.buffer].data.view(np.int32), bias.quantization.scale
    shift = np.abs(integers * scales * (1 - 1 / factor)).max()
    file.buffers[bias.buffer].data = np.rint(integers * factor).astype(np.int32).view(np.uint8)
    bias.quantization.scale = [scale / factor for scale in scales]
    assert_close(got, interpreted(file.content(), stream), atol=1, rtol=0)
    [note] = model.notes
    assert "A bias of 't3' has another scale" in note
    assert f"by up to {shift:.3g}," in note


@pytest.mark.parametrize(
    ("kind", "operand", "options"),
    [
        ("REVERSE_V2", ints([1]), None),
        ("TRANSPOSE", ints(2, 0, 1), None),
        ("GATHER", ints(1, 1, 0), "Gather"),
        ("TILE", ints(1, 2, 1), None),
    ],
)
def test_copied_integers_are_read_by_the_results_scale(tmp_path, kind, operand, options):
    file, stream = Flatbuffer(), {"t0": RANDOM.integers(-128, 128, (2, *X), np.int8)}
    x = file.input(*X, dtype="int8", scale=0.02, zero_point=-2)
    y = file.tensor(dtype="int8", scale=0.03, zero_point=5)
    file.operator(kind, [x, operand], [y], options)
    model = loaded(file, tmp_path)
    assert_close(model.evaluate(stream), interpreted(file.content(), stream), atol=0, rtol=0)
    assert "another scale" in model.notes[0]


def test_every_unknown_operator_is_named_at_once(tmp_path):
    file = Flatbuffer()
    file.operator("SVDF", [file.input(2, 3)], [middle := file.tensor()])
    file.operator("LSH_PROJECTION", [middle], [file.tensor()])
    message = refusal_of(loaded, file, tmp_path)
    assert "'SVDF' is not supported" in message
    assert "'LSH_PROJECTION' is not supported" in message
