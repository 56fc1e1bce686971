"""A model's configuration as a tree of layers. Classes stay names: nothing is imported or run."""

from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

from lstmc.graph import Array, Fault, ModelError

MODELS = ("Functional", "Model", "Sequential")
# Before the name of a function applied to tensors, as Keras 3's `Add` is both that and a layer.
OPERATION = "ops."
# TFLite's converter fails on a recurrent layer whose batch is open.
EXPORT = "give the model's Input a batch_size and export it as TFLite or ONNX"
_OWN_MODULES = ("keras", "tf_keras", "tensorflow")
_OPERATION_LAYERS = ("TFOpLambda", "SlicingOpLambda")
# Users often give these names to layers of their own. Keras's always store the option beside each.
_OWN_OPTIONS = {
    "AdditiveAttention": "use_scale",
    "Attention": "use_scale",
    "MultiHeadAttention": "attention_axes",
}
# Exporting these to TFLite fails, or gives operations that its reader refuses too.
_NOT_IN_ANY_FORMAT = (
    *("AveragePooling3D", "Conv3D", "Conv3DTranspose", "ConvLSTM3D", "MaxPooling3D"),
    *("CategoryEncoding", "Discretization"),
    *("HashedCrossing", "Hashing", "IntegerLookup", "StringLookup", "TextVectorization"),
)


@dataclass(eq=False)
class Layer:
    """`children` are the layers within, by the option that holds them."""

    kind: str
    name: str
    options: dict[str, Any]
    # The description around `options`: how the layer is connected, built and shared.
    entry: Mapping[str, Any]
    children: dict[str, list["Layer"]] = field(default_factory=dict)
    weights: list[Array] = field(default_factory=list)

    @property
    def identity(self) -> object:
        """Equal for the several descriptions of a layer that nested models share."""
        return self.entry.get("shared_object_id", self)

    def child(self, option: str) -> "Layer":
        [child] = self.children[option]
        return child

    def walk(self) -> Iterator["Layer"]:
        """This layer, then all within it, in the order in which Keras lists their weights."""
        yield self
        for children in self.children.values():
            for child in children:
                yield from child.walk()

    def refuse_unknown_layers(self, known: Collection[str]) -> None:
        unknown = [layer for layer in self.walk() if layer.kind not in known]
        if unknown:
            raise ModelError(_unknown(layer, self).at(layer.name, layer.kind) for layer in unknown)


def _unknown(layer: Layer, model: Layer) -> Fault:
    if layer is model:
        return Fault(
            "a subclassed model is Python code, which the file does not hold",
            "Rebuild it as a Sequential or Functional model, or export it as TFLite or ONNX "
            "with a fixed batch size.",
        )
    way_out = f"Use Keras's own layers, or {EXPORT}."
    if layer.kind == "Lambda":
        return Fault("a Lambda layer is Python code, which lstmc never loads", way_out)
    if not is_built_in(layer.entry):
        return Fault(f"{layer.kind!r} is a custom layer, whose code lstmc never loads", way_out)
    if layer.kind in _NOT_IN_ANY_FORMAT:
        return Fault(
            f"{layer.kind!r} is not supported",
            "Do that step in your own code, and save a model of the other layers.",
        )
    return Fault(
        f"{layer.kind!r} is not supported, or is a custom layer",
        f"To make plain operations of it, {EXPORT}.",
    )


def is_built_in(entry: Mapping[str, Any]) -> bool:
    """Whether a class or function may be Keras's own. An .h5 file gives only its name."""
    if (own := _OWN_OPTIONS.get(entry["class_name"])) and own not in entry["config"]:
        return False
    return str(entry.get("module", "keras")).partition(".")[0] in _OWN_MODULES


def parse_layer(entry: Mapping[str, Any]) -> Layer:
    kind, config = _kind(entry), entry["config"]
    # Keras 2.0 wrote a Sequential model as the bare list of its layers.
    options: dict[str, Any] = {"layers": config} if isinstance(config, list) else dict(config)
    name = entry.get("name") or options.get("name") or kind.lower()
    if kind == "Bidirectional" and "backward_layer" not in options:
        forward = options["layer"]["config"]
        backward = forward | {"go_backwards": not forward.get("go_backwards")}
        class_name = options["layer"]["class_name"]
        options["backward_layer"] = {"class_name": class_name, "config": backward}
    children = {}
    for option in _CHILDREN.get(kind, ()):
        given = options.pop(option)
        children[option] = list(map(parse_layer, given if isinstance(given, list) else [given]))
    return Layer(kind, str(name), options, entry, children)


def _kind(entry: Mapping[str, Any]) -> str:
    kind, config = str(entry["class_name"]), entry["config"]
    # Keras 3.0 gave even its own Functional class no module.
    if not is_built_in(entry) and kind not in MODELS:
        return f"{entry.get('module') or 'custom'}.{kind}"
    if kind in _OPERATION_LAYERS:
        return OPERATION + str(config["function"]).rpartition(".")[2]
    nodes = entry.get("inbound_nodes")
    is_layer = kind in MODELS or "trainable" in config or "rate" in config
    return OPERATION + kind if nodes and isinstance(nodes[0], dict) and not is_layer else kind


_CHILDREN: dict[str, tuple[str, ...]] = {
    **dict.fromkeys(MODELS, ("layers",)),
    "Bidirectional": ("layer", "backward_layer"),
    "RNN": ("cell",),
    "StackedRNNCells": ("cells",),
    "TimeDistributed": ("layer",),
}
