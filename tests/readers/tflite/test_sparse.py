"""Sparse tensors, against LiteRT."""

import numpy as np
import pytest
from ai_edge_litert import schema_py_generated as schema

import lstmc
from tests.readers.tflite.flatbuffer import Flatbuffer, interpreted, table
from tests.support import assert_close, random_inputs, refusal_of


def pruned(shape, dtype):
    random = np.random.default_rng(0)
    weights = random.integers(-127, 128, shape) * (random.random(shape) < 0.3)
    weights[:2] = 0
    return (weights if dtype == "int8" else weights / 128).astype(dtype)


def compressed(dense, order, blocks, sparse_levels, vector="Int32Vector"):
    """The values and the parameters. `blocks` has the size of the blocks along some axes."""
    sizes = [blocks.get(axis, 1) for axis in range(dense.ndim)]
    cut = dense.reshape(np.column_stack([np.floor_divide(dense.shape, sizes), sizes]).ravel())
    axes = [*range(0, cut.ndim, 2), *(2 * axis + 1 for axis in blocks)]
    unblocked = [axis for axis in range(cut.ndim) if axis not in axes]
    walked = cut.transpose(axes + unblocked).reshape([cut.shape[a] for a in axes]).transpose(order)
    parts, levels = [walked], []
    for level, size in enumerate(walked.shape):
        is_sparse = level in sparse_levels
        kept = [[i for i in range(size) if part[i].any() or not is_sparse] for part in parts]
        parts = [part[i] for part, indices in zip(parts, kept, strict=True) for i in indices]
        levels.append(made := table("DimensionMetadata", denseSize=0 if is_sparse else size))
        if is_sparse:
            made.format = schema.DimensionType.SPARSE_CSR
            made.arraySegmentsType = made.arrayIndicesType = getattr(
                schema.SparseIndexVector, vector
            )
            made.arraySegments = table(vector, values=np.cumsum([0, *map(len, kept)]).tolist())
            made.arrayIndices = table(vector, values=[i for indices in kept for i in indices])
    fields = {"traversalOrder": list(order), "blockMap": list(blocks), "dimMetadata": levels}
    return np.array(parts, dense.dtype), table("SparsityParameters", **fields)


def dense_layer(path, dense, values, sparsity, *, densify=True, **scaling):
    file = Flatbuffer()
    x, weights = file.input(1, dense.shape[1]), file.constant(values, sparsity=sparsity, **scaling)
    file.tensors[weights].shape = list(dense.shape)
    if densify:
        file.operator(
            "DENSIFY", [weights], [weights := file.tensor(dense.shape, dense.dtype, **scaling)]
        )
    if dense.dtype == np.float16:
        file.operator("DEQUANTIZE", [weights], [weights := file.tensor(dense.shape)])
    y = file.tensor((1, len(dense)))
    file.operator("FULLY_CONNECTED", [x, weights, None], [y], "FullyConnected")
    path.write_bytes(file.content())
    return path


LAYOUTS = {
    "rows": ((0, 1), {}, [1], "Uint8Vector"),
    "columns": ((1, 0), {}, [1], "Uint16Vector"),
    "both levels": ((0, 1), {}, [0, 1]),
    "1x4 blocks": ((0, 1, 2), {1: 4}, [1]),
    "2x4 blocks": ((0, 1, 2, 3), {0: 2, 1: 4}, [1]),
}


@pytest.mark.parametrize(
    ("layout", "dtype", "options"),
    [
        *((layout, "float32", {}) for layout in LAYOUTS),
        ("rows", "float32", {"densify": False}),
        ("1x4 blocks", "float32", {"densify": False}),
        ("rows", "float16", {}),
        ("rows", "int8", {"scale": 0.01}),
        ("1x4 blocks", "int8", {"scale": np.linspace(0.005, 0.01, 6)}),
    ],
)
def test_sparse_weights(tmp_path, layout, dtype, options):
    dense = pruned((6, 16), dtype)
    path = dense_layer(
        tmp_path / "m.tflite", dense, *compressed(dense, *LAYOUTS[layout]), **options
    )
    model = lstmc.load(path)
    stream = random_inputs(model, calls=(3,))
    [got] = model.evaluate(stream).values()
    real = dense * np.reshape(options.get("scale", 1), (-1, 1))
    np.testing.assert_allclose(got, stream["t0"] @ real.T, atol=1e-5)
    # With int8 weights, LiteRT rounds the input too.
    want = interpreted(path.read_bytes(), stream, reference=False)
    assert_close(model.evaluate(stream), want, atol=0.05 if dtype == "int8" else 1e-5)
    [layer] = model.compile().report().layers
    assert layer.precision == {"float32": "f32", "float16": "f16", "int8": "int8"}[dtype]


@pytest.mark.parametrize("damage", ["outside", "negative", "twice", "segments", "values", "order"])
def test_damaged_indices_are_refused(tmp_path, damage):
    dense = pruned((6, 16), "float32")
    values, sparsity = compressed(dense, (0, 1), {}, [1])
    level = sparsity.dimMetadata[1]
    indices = level.arrayIndices.values
    if damage == "segments":
        level.arraySegments.values.pop()
    elif damage == "values":
        values = values[1:]
    elif damage == "order":
        sparsity.traversalOrder = [0, 0]
    else:
        indices[0] = {"outside": 16, "negative": -1, "twice": indices[1]}[damage]
    path = dense_layer(tmp_path / "m.tflite", dense, values, sparsity)
    assert "the indices of the sparse tensor 't1'" in refusal_of(lstmc.load, path)
