"""The parts of TFLite's flatbuffer as plain Python values."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import tflite

from lstmc.building.interface import Dimension
from lstmc.building.scales import checked_scale
from lstmc.graph import DTYPES, FLOAT32, Array, DType, Shape, format_shape, refusal, suggest
from lstmc.ops.encodings.floats import Floats
from lstmc.ops.quantization import Scale
from lstmc.readers.tflite.sparse import densified

# A table without fields, in which every option has its default.
_EMPTY_TABLE = bytes([4, 0, 4, 0, 4, 0, 0, 0]), 4
_FLOATS = ("float16", "bfloat16", "float32", "float64")


def name_of(enum: type, code: int) -> str:
    return next((k for k, v in vars(enum).items() if v == code and k[0] != "_"), f"number {code}")


def _vector(array: Array | int) -> Array:
    """The generated classes give 0 for a vector that is left out."""
    return np.zeros(0, int) if isinstance(array, int) else array


def integers(array: Array | int) -> list[int]:
    return [int(number) for number in _vector(array)]


@dataclass(frozen=True)
class Tensor:
    name: str
    type_name: str
    shape: Shape
    dimensions: tuple[Dimension, ...]
    content: Array
    is_variable: bool
    # The table of SparsityParameters, if `content` leaves zeros out.
    sparsity: Any
    scales: Array
    zero_points: Array
    axis: int

    @property
    def dtype(self) -> DType:
        if self.type_name in _FLOATS:
            return Floats(self.type_name).dtype
        if self.type_name not in DTYPES:
            cause = f"the type of the tensor {self.name!r} is {self.type_name}"
            raise refusal(cause, f"lstmc supports {', '.join(DTYPES)}.")
        return DTYPES[self.type_name]

    @property
    def interface_type(self) -> DType:
        return FLOAT32 if self.type_name in _FLOATS else self.dtype

    @property
    def is_quantized(self) -> bool:
        return "int" in self.type_name and bool(self.scales.any())

    @property
    def scale(self) -> Scale:
        if self.scales.size != 1 or self.zero_points.size != 1:
            raise refusal(f"expected one scale for {self.name!r}, found {self.scales.size}")
        pair = self.scales.item(), self.zero_points.item()
        return checked_scale(f"the tensor {self.name!r}", self.type_name, *pair)

    @property
    def stored(self) -> Array | None:
        """A tensor of no elements is constant without any data."""
        if self.sparsity is not None:
            values = np.frombuffer(self.content.tobytes(), self.dtype)
            return densified(self.name, values, self.shape, self.sparsity)
        if not self.content.size and (0 not in self.shape or None in self.dimensions):
            return None
        if self.content.size != np.prod(self.shape, dtype=object) * self.dtype.itemsize:
            raise refusal(
                f"the data of {self.name!r} does not fill its shape {format_shape(self.shape)}",
                "The file is damaged: convert or copy it again.",
            )
        return np.frombuffer(self.content.tobytes(), self.dtype).reshape(self.shape)


@dataclass(frozen=True)
class Operator:
    """A tensor index of -1 is an operand that is left out."""

    kind: str
    inputs: list[int]
    outputs: list[int]
    intermediates: list[int]
    _table: Any

    def options(self, name: str) -> Any:
        """The options' table, which must be of this class."""
        options, table = getattr(tflite, f"{name}Options")(), self._table.BuiltinOptions()
        found = name_of(tflite.BuiltinOptions, self._table.BuiltinOptionsType())
        if found not in ("NONE", f"{name}Options"):
            raise refusal(f"expected {name}Options, found {found}", "Convert the model again.")
        if table and found != "NONE":
            options.Init(table.Bytes, table.Pos)
        else:
            options.Init(*_EMPTY_TABLE)
        return options


class Subgraph:
    def __init__(self, file: "ModelFile", table: Any) -> None:
        self._file, self._table = file, table
        self._tensors: dict[int, Tensor] = {}
        self.inputs = integers(table.InputsAsNumpy())
        self.outputs = integers(table.OutputsAsNumpy())

    @property
    def arguments(self) -> list[int]:
        return [index for index in self.inputs if not self.tensor(index).is_variable]

    def tensor(self, index: int) -> Tensor:
        if index not in self._tensors:
            self._tensors[index] = self._read_tensor(_entry(self._table, "Tensors", index), index)
        return self._tensors[index]

    def _read_tensor(self, table: Any, index: int) -> Tensor:
        shape, scaling = tuple(integers(table.ShapeAsNumpy())), table.Quantization()
        signature = integers(table.ShapeSignatureAsNumpy()) or shape
        if scaling and scaling.DetailsType():
            cause = f"tensor {index} is quantized by blocks"
            raise refusal(cause, "Quantize by tensor or channel.")
        return Tensor(
            (table.Name() or b"").decode(errors="replace") or f"tensor{index}",
            name_of(tflite.TensorType, table.Type()).lower(),
            shape,
            tuple(None if size < 0 else size for size in signature),
            self._file.buffer(table.Buffer()),
            bool(table.IsVariable()),
            table.Sparsity(),
            _vector(scaling.ScaleAsNumpy() if scaling else 0),
            _vector(scaling.ZeroPointAsNumpy() if scaling else 0),
            scaling.QuantizedDimension() if scaling else 0,
        )

    @cached_property
    def operators(self) -> list[Operator]:
        return [
            Operator(
                self._file.kind(table.OpcodeIndex()),
                integers(table.InputsAsNumpy()),
                integers(table.OutputsAsNumpy()),
                integers(table.IntermediatesAsNumpy()),
                table,
            )
            for table in _entries(self._table, "Operators")
        ]


@dataclass(frozen=True)
class Signature:
    """A way into the file. Each input and output is a name, with the index of its tensor."""

    subgraph: int = 0
    inputs: tuple[tuple[str, int], ...] = ()
    outputs: tuple[tuple[str, int], ...] = ()

    @staticmethod
    def of(table: Any) -> "Signature":
        def named(field: str) -> tuple[tuple[str, int], ...]:
            return tuple((_text(t.Name()), t.TensorIndex()) for t in _entries(table, field))

        return Signature(table.SubgraphIndex(), named("Inputs"), named("Outputs"))


def _text(stored: bytes | None) -> str:
    return (stored or b"").decode(errors="replace")


def _chosen(signatures: dict[str, Signature], key: str | None) -> Signature:
    if key is not None:
        if key not in signatures:
            cause = f"--signature names {key!r}, which is not a signature"
            raise refusal(cause, suggest(key, signatures))
        return signatures[key]
    if len({signature.subgraph for signature in signatures.values()}) > 1:
        keys = ", ".join(map(repr, signatures))
        raise refusal(f"the model has the signatures {keys}", "Pass --signature with one of them.")
    return next(iter(signatures.values()), Signature())


class ModelFile:
    def __init__(self, content: bytes, signature: str | None = None) -> None:
        self._content, self._table = content, tflite.Model.GetRootAs(content)
        self._subgraphs: dict[int, Subgraph] = {}
        tables = _entries(self._table, "SignatureDefs")
        signatures = {_text(table.SignatureKey()): Signature.of(table) for table in tables}
        self.signature = _chosen(signatures, signature)
        self.entry = self.signature.subgraph

    def subgraph(self, index: int) -> Subgraph:
        if index not in self._subgraphs:
            self._subgraphs[index] = Subgraph(self, _entry(self._table, "Subgraphs", index))
        return self._subgraphs[index]

    def kind(self, index: int) -> str:
        table = _entry(self._table, "OperatorCodes", index)
        name = name_of(tflite.BuiltinOperator, table.BuiltinCode())
        return (table.CustomCode() or b"").decode(errors="replace") if name == "CUSTOM" else name

    def buffer(self, index: int) -> Array:
        table = _entry(self._table, "Buffers", index)
        # Offsets 0 and 1 mean none; other data follows the flatbuffer.
        if table.Offset() > 1:
            return np.frombuffer(self._content, np.uint8, table.Size(), table.Offset())
        return _vector(table.DataAsNumpy())


def _entry(table: Any, field: str, index: int) -> Any:
    """The generated classes check no index."""
    if not 0 <= index < getattr(table, f"{field}Length")():
        raise IndexError(f"{field} has no entry {index}")
    return getattr(table, field)(index)


def _entries(table: Any, field: str) -> Iterator[Any]:
    return map(getattr(table, field), range(getattr(table, f"{field}Length")()))
