"""Stored floats keep their values in each form that the format has for them."""

import ml_dtypes
import numpy as np
import pytest
from onnx import TensorProto, helper

import lstmc

WEIGHTS = np.array([[1.5, -0.25], [3, 0.125]], np.float32)
TYPES = {
    TensorProto.BFLOAT16: ml_dtypes.bfloat16,
    TensorProto.FLOAT16: np.float16,
    TensorProto.DOUBLE: np.float64,
}


def stored(code, form, folder):
    tensor = TensorProto(name="w", data_type=code, dims=WEIGHTS.shape)
    values = WEIGHTS.astype(TYPES[code]).ravel()
    if form == "raw":
        tensor.raw_data = values.tobytes()
    elif form == "side file":
        (folder / "weights.data").write_bytes(values.tobytes())
        tensor.data_location = TensorProto.EXTERNAL
        tensor.external_data.add(key="location", value="weights.data")
    elif code == TensorProto.DOUBLE:
        tensor.double_data.extend(values)
    else:
        tensor.int32_data.extend(values.view(np.uint16).tolist())
    return tensor


@pytest.mark.parametrize("form", ["raw", "list", "side file"])
@pytest.mark.parametrize("code", TYPES, ids=TensorProto.DataType.Name)
def test_weights_keep_their_values(tmp_path, code, form):
    x, y = (helper.make_tensor_value_info(name, code, (2, 2)) for name in "xy")
    product = helper.make_node("MatMul", ["x", "w"], ["y"])
    graph = helper.make_graph([product], "net", [x], [y], [stored(code, form, tmp_path)])
    path = tmp_path / "net.onnx"
    path.write_bytes(helper.make_model(graph).SerializeToString())
    got = lstmc.load(path).evaluate(np.eye(2, dtype=np.float32))
    np.testing.assert_array_equal(got["y"], WEIGHTS)
