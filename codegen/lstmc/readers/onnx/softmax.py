"""ONNX's softmax."""

import math
from functools import partial

from lstmc.building.draft import Value
from lstmc.readers.onnx.walk import Lowering, OnnxNode


def _softmax(node: OnnxNode, *, log: bool) -> Value:
    builder, value = node.builder, node.input(0)
    if node.opset < 13:
        # Old opsets take all the axes from `axis` on as one.
        axis = value.axis(node.attribute("axis", 1))
        rows = builder.reshape(value, (*value.shape[:axis], math.prod(value.shape[axis:])))
        return builder.reshape(builder.apply("softmax", {"input": rows}, log=log), value.shape)
    axis = node.attribute("axis", -1)
    rows = builder.move_axis(value, axis, -1)
    return builder.move_axis(builder.apply("softmax", {"input": rows}, log=log), -1, axis)


LOWERINGS: dict[str, Lowering] = {
    "LogSoftmax": partial(_softmax, log=True),
    "Softmax": partial(_softmax, log=False),
}
