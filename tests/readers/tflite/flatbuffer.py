"""Writes small TFLite files, and runs them in LiteRT's reference kernels."""

import flatbuffers
import numpy as np
from ai_edge_litert import schema_py_generated as schema
from ai_edge_litert.interpreter import Interpreter, OpResolverType


def table(name, /, **fields):
    made = getattr(schema, f"{name}T")()
    vars(made).update(fields)
    return made


class Flatbuffer:
    """Tensors are their indices. An array as an operand is a constant, and None is left out."""

    def __init__(self):
        self.tensors, self.operators, self.codes, self.inputs = [], [], [], []
        self.buffers, self.others = [table("Buffer")], []
        # None stands for those of the last operator.
        self.outputs = None

    def tensor(self, shape=(), dtype="float32", scale=None, zero_point=0, **fields):
        kind = getattr(schema.TensorType, np.dtype(dtype).name.upper())
        if scale is not None:
            scales = np.ravel(scale).tolist()
            fields["quantization"] = table(
                "QuantizationParameters", scale=scales, zeroPoint=[zero_point] * len(scales)
            )
        name = f"t{len(self.tensors)}"
        self.tensors.append(table("Tensor", name=name, shape=list(shape), type=kind, **fields))
        return len(self.tensors) - 1

    def input(self, *shape, **options):
        self.inputs.append(self.tensor(shape, **options))
        return self.inputs[-1]

    def constant(self, array, **options):
        self.buffers.append(table("Buffer", data=np.frombuffer(array.tobytes(), np.uint8)))
        return self.tensor(array.shape, array.dtype, buffer=len(self.buffers) - 1, **options)

    def operator(self, kind, operands, outputs, options=None, intermediates=None, **fields):
        def index(operand):
            if isinstance(operand, np.ndarray):
                return self.constant(operand)
            return -1 if operand is None else operand

        number = getattr(schema.BuiltinOperator, kind)
        self.codes.append(
            table(
                "OperatorCode",
                builtinCode=number,
                version=1 + (kind == "BROADCAST_TO"),
                deprecatedBuiltinCode=min(number, 127),
            )
        )
        made = table("Operator", opcodeIndex=len(self.codes) - 1, inputs=list(map(index, operands)))
        made.outputs, made.intermediates = outputs, intermediates
        if options:
            made.builtinOptionsType = getattr(schema.BuiltinOptions, f"{options}Options")
            made.builtinOptions = table(f"{options}Options", **fields)
        self.operators.append(made)

    def subgraph(self):
        """Another one of the same file. They are numbered from 1."""
        self.others.append(other := Flatbuffer())
        other.codes, other.buffers = self.codes, self.buffers
        return other

    def _table(self):
        outputs = self.operators[-1].outputs if self.outputs is None else self.outputs
        ends = {"inputs": self.inputs, "outputs": outputs}
        return table("SubGraph", tensors=self.tensors, operators=self.operators, **ends)

    def content(self, **fields):
        graphs = [graph._table() for graph in (self, *self.others)]
        model = table(
            "Model", version=3, operatorCodes=self.codes, subgraphs=graphs, buffers=self.buffers
        )
        vars(model).update(fields)
        builder = flatbuffers.Builder()
        builder.Finish(model.Pack(builder), b"TFL3")
        return bytes(builder.Output())


def interpreted(content, stream, *, reference=True):
    """The outputs of consecutive calls. Every array has a leading axis of calls."""
    resolver = (
        OpResolverType.BUILTIN_REF
        if reference
        else OpResolverType.BUILTIN_WITHOUT_DEFAULT_DELEGATES
    )
    interpreter = Interpreter(model_content=content, experimental_op_resolver_type=resolver)
    interpreter.allocate_tensors()
    results = {detail["name"]: [] for detail in interpreter.get_output_details()}
    for call in zip(*stream.values(), strict=True):
        for detail, array in zip(interpreter.get_input_details(), call, strict=True):
            interpreter.set_tensor(detail["index"], array)
        interpreter.invoke()
        for detail in interpreter.get_output_details():
            results[detail["name"]].append(interpreter.get_tensor(detail["index"]))
    return {name: np.stack(calls) for name, calls in results.items()}
