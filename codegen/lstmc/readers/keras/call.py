"""One call of a layer, as its lowering sees it."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any, TypeAlias

import numpy as np

from lstmc.building.builder import GraphBuilder
from lstmc.building.draft import Value
from lstmc.building.stacked import sized
from lstmc.graph import FLOAT32, Array, ModelError, Shape, format_shape, refusal, suggest
from lstmc.readers.damage import refusing_damage
from lstmc.readers.keras.dialect import Dialect
from lstmc.readers.keras.quantized import is_quantized, real_arrays
from lstmc.readers.keras.structure import OPERATION, Layer

_REQUIRED: Any = object()
# Options that bear only on training, on speed, or on shapes that the weights give anyway.
_HARMLESS = {
    *("name", "trainable", "seed", "autocast", "use_cudnn", "unroll", "implementation"),
    *("batch_input_shape", "input_shape", "input_length", "input_dim", "build_input_shape"),
    *("dropout", "recurrent_dropout", "unit_forget_bias", "enable_caching_device"),
    *("rate", "stddev", "noise_shape", "l1", "l2", "lora_rank", "lora_alpha"),
    *("momentum", "synchronized", "fused", "renorm_clipping", "renorm_momentum"),
}
_HARMLESS_ENDINGS = ("_initializer", "_regularizer", "_constraint")
# Computing in float32 serves for all of these.
_FLOAT_POLICIES = ("float16", "bfloat16", "float32", "float64", "mixed_float16", "mixed_bfloat16")


@dataclass(frozen=True)
class Tensor:
    """A value with the mask that Keras attaches to it: true for the steps that count."""

    value: Value
    mask: Value | None = None


def flattened(nest: Any) -> list[Any]:
    """The leaves of nested lists and dictionaries, in Keras's order."""
    if isinstance(nest, dict):
        nest = [nest[key] for key in sorted(nest)]
    if isinstance(nest, list | tuple):
        return [leaf for part in nest for leaf in flattened(part)]
    return [nest]


@dataclass
class Call:
    """An option or a keyword that the lowering never asks for is refused, unless it is None."""

    lowerer: "Lowerer"
    layer: Layer
    arguments: Sequence[Any]
    keywords: Mapping[str, Any]
    _read: set[str] = field(default_factory=set)

    @property
    def builder(self) -> GraphBuilder:
        return self.lowerer.builder

    @property
    def dialect(self) -> Dialect:
        return self.lowerer.dialect

    @property
    def version(self) -> int:
        return self.dialect.version

    @property
    def tensors(self) -> list[Tensor]:
        """All the positional arguments, of which there is at least one."""
        found = [given for given in flattened(self.arguments) if given is not None]
        if not (found and all(isinstance(given, Tensor) for given in found)):
            raise refusal("expected only tensors as its arguments")
        return found

    @property
    def input(self) -> Value:
        if len(self.tensors) != 1:
            raise refusal(f"expected one input, found {len(self.tensors)}")
        return self.tensors[0].value

    def floats(self, rank: int | None = None) -> Value:
        """The input, for a layer that computes."""
        if rank not in (None, self.input.rank):
            raise refusal(f"expected {rank} axes, found shape {format_shape(self.input.shape)}")
        return self.as_float(self.input)

    def as_float(self, value: Value) -> Value:
        return self.builder.cast(value, FLOAT32)

    @property
    def mask(self) -> Value | None:
        """The mask that was passed by hand, or else the first input's."""
        given: Tensor | None = flattened(self.keyword("mask"))[0]
        if given is None:
            return self.tensors[0].mask
        if given.value.dtype.kind == "b":
            return given.value
        return self.builder.binary("not_equal", given.value, 0)

    def masked(self, value: Value) -> Tensor:
        """The result of a layer that passes its input's mask on."""
        return Tensor(value, self.mask)

    def keyword(self, name: str, default: Any = None) -> Any:
        self._read.add(name)
        return self.keywords.get(name, default)

    def option(self, name: str, default: Any = _REQUIRED) -> Any:
        self._read.add(name)
        if default is _REQUIRED and name not in self.layer.options:
            raise refusal(f"the option {name!r} is missing", "Save the model again.")
        given = self.layer.options.get(name, default)
        if isinstance(given, dict) and given.get("class_name") == "__tuple__":
            return given["config"]["value"]
        if isinstance(given, dict) and given.get("class_name") in ("__numpy__", "__tensor__"):
            return np.array(given["config"]["value"]).tolist()
        return given

    def choice(self, name: str, choices: Sequence[Any]) -> Any:
        """An option with few values, of which the first is its default."""
        if (given := self.option(name, choices[0])) not in choices:
            remedy = suggest(str(given), map(str, choices))
            raise refusal(f"the option {name}={given!r} is not supported", remedy)
        return given

    def weights(self, *shapes: Shape | None) -> list[Any]:
        """The layer's arrays in float32, or None for each that its options leave out."""
        self._refuse_quantized()
        stored = real_arrays(self.layer, shapes) if is_quantized(self.layer) else self.layer.weights
        if len(stored) != (expected := sum(shape is not None for shape in shapes)):
            cause = f"expected {expected} arrays of weights, found {len(stored)}"
            raise refusal(cause, "Build the model before you save it.")
        arrays: Iterator[Array] = (array.astype(np.float32) for array in stored)
        return [
            None if shape is None else sized(f"its weights number {index}", next(arrays), shape)
            for index, shape in enumerate(shapes)
        ]

    def bias_shape(self, units: int) -> Shape | None:
        return (units,) if self.option("use_bias", True) else None

    def refuse_the_unread(self) -> None:
        if self.keyword("training") and not self.layer.kind.startswith(OPERATION):
            cause = "it is called with training=True, which makes its results random or changing"
            raise refusal(cause, "Call it without, and save the model again.")
        self._refuse_quantized()
        for name, value in (*self.layer.options.items(), *self.keywords.items()):
            known = name in self._read or name in _HARMLESS or name.endswith(_HARMLESS_ENDINGS)
            if not known and name != "mask" and value is not None:
                raise refusal(f"unsupported option {name}={value!r:.60}", "Save it without that.")

    def _refuse_quantized(self) -> None:
        policy = self.option("dtype", None)
        if is_quantized(self.layer):
            self.option("quantization_config", None)  # It says how the weights were chosen.
            return
        if not isinstance(policy, dict):
            return
        if (name := policy["config"].get("name")) not in _FLOAT_POLICIES:
            raise refusal(
                f"the dtype policy {name or policy['class_name']!r} is not supported",
                'Save the model in float32, or after model.quantize("int8").',
            )


# These still obey a mask in Keras 3.16, but no longer pass it on.
_DROPPING_MASKS = ("GRU", "LSTM", "RNN", "SimpleRNN", "Bidirectional", "TimeDistributed")

Lowering: TypeAlias = Callable[[Call], Value | Tensor | list[Tensor]]


class Lowerer:
    """Hands each call to the lowering of its layer's class. A bare value has lost its mask."""

    def __init__(
        self, builder: GraphBuilder, dialect: Dialect, lowerings: Mapping[str, Lowering]
    ) -> None:
        self.builder, self.dialect, self._lowerings = builder, dialect, lowerings
        self._dropping_masks = _DROPPING_MASKS if dialect.release >= (3, 16) else ()
        self.stateful: set[object] = set()

    def call(
        self, layer: Layer, arguments: Sequence[Any], keywords: Mapping[str, Any] | None = None
    ) -> list[Tensor]:
        with self.builder.labelled(layer.name), self.reading(layer, arguments, keywords) as call:
            results = self._lowerings[layer.kind](call)
        if not isinstance(results, list):
            results = [results if isinstance(results, Tensor) else Tensor(results)]
        if layer.kind in self._dropping_masks and any(y.mask for y in results):
            self.builder.note(
                f"As in Keras 3.16 and later, the layers after {layer.name!r} do not see its mask."
            )
            return [Tensor(y.value) for y in results]
        return results

    @contextmanager
    def reading(
        self, layer: Layer, arguments: Sequence[Any], keywords: Mapping[str, Any] | None = None
    ) -> Iterator[Call]:
        """Lays the faults of this block at a layer, and ends by refusing what was left unread."""
        try:
            with refusing_damage("description of a layer"):
                call = Call(self, layer, arguments, keywords or {})
                yield call
                call.refuse_the_unread()
        except _PlacedError:
            raise
        except ModelError as error:
            raise _PlacedError(fault.at(layer.name, layer.kind) for fault in error.faults) from None


class _PlacedError(ModelError):
    """Its faults name the innermost layer, so the models around that leave them alone."""
