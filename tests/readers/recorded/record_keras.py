"""Saves the Keras and TFLite files of this folder, each with what its framework gives for it.

Run `python record_keras.py` here, with tensorflow, keras and tf_keras installed. NAME.npz holds
the inputs and the outputs of two consecutive calls to the model NAME.
"""

import tempfile
from pathlib import Path

import keras
import keras_models as models
import numpy as np
import tensorflow as tf
import tf_keras

VERSIONS = {2: tf_keras, 3: keras}
CALLS = 2
# The model, the version of Keras, and the file's extension.
SAVED = [
    *(
        (model, version, extension)
        for model in (models.recurrent, models.masks, models.windows, models.pointwise)
        for version, extension in ((2, ".h5"), (3, ".keras"))
    ),
    *(
        (model, version, extension)
        for model in (models.nested, models.decoder)
        for version in (2, 3)
        for extension in (".h5", ".keras")
    ),
    (models.stacked, 3, ".keras"),
    (models.stacked, 3, ".h5"),
    (models.stateful, 3, ".keras"),
    (models.with_lambda, 3, ".keras"),
]
# The model, the version of Keras, and the batch size, which None leaves open.
CONVERTED = [
    (models.stacked, 2, 1),
    (models.stacked, 3, 1),
    (models.stateful, 3, 1),
    (models.dropping, 3, 1),
    (models.sequence, 3, 1),
    (models.sequence, 3, None),
    (models.unrolled, 3, 1),
    (models.windows, 3, 1),
    (models.decoder, 3, 1),
]


def build(make, version):
    VERSIONS[version].backend.clear_session()
    model = make(VERSIONS[version])
    models.randomize(model, np.random.default_rng(0))
    return model


def draw(shape, dtype, random):
    """Inputs for every call. Sequences have steps of zeros, the first among them, for masks."""
    shape = (CALLS, *shape)
    if np.dtype(dtype).kind != "f":
        tokens = random.integers(0, 4, shape).astype(dtype)
        tokens[0, 0], tokens[..., -1] = 0, 0
        return tokens
    values = random.standard_normal(shape).astype(dtype)
    if values.ndim == 4:
        values[:, :, 2], values[0, :, 0] = 0, 0
    return values


def write_recording(path, inputs, calls):
    arrays = {f"input{index}": array for index, array in enumerate(inputs)}
    arrays |= {f"output{i}": np.stack(parts) for i, parts in enumerate(zip(*calls, strict=True))}
    np.savez_compressed(f"{path}.npz", **arrays)


def record_model(model, path, batch):
    random = np.random.default_rng(1)
    inputs = [
        draw((x.shape[0] or batch, *x.shape[1:]), tf.as_dtype(x.dtype).name, random)
        for x in model.inputs
    ]
    calls = []
    for arguments in zip(*inputs, strict=True):
        given = [tf.constant(argument) for argument in arguments]
        calls.append(tf.nest.flatten(model(given if len(given) > 1 else given[0])))
    write_recording(path, inputs, calls)


def record_interpreter(path):
    resolver = tf.lite.experimental.OpResolverType.BUILTIN_REF
    interpreter = tf.lite.Interpreter(str(path), experimental_op_resolver_type=resolver)
    interpreter.allocate_tensors()
    random, details = np.random.default_rng(1), interpreter.get_input_details()
    inputs = [draw(detail["shape"], detail["dtype"], random) for detail in details]
    calls = []
    for arguments in zip(*inputs, strict=True):
        for detail, argument in zip(details, arguments, strict=True):
            interpreter.set_tensor(detail["index"], argument)
        interpreter.invoke()
        calls.append([interpreter.get_tensor(o["index"]) for o in interpreter.get_output_details()])
    write_recording(path, inputs, calls)


def save(folder, make, version, extension):
    model, path = build(make, version), folder / f"keras{version}_{make.__name__}{extension}"
    model.save(path)
    record_model(model, path, batch=2)


def convert(folder, make, version, batch):
    name = f"keras{version}_{make.__name__}{'' if batch else '_flex'}.tflite"
    model, path = build(make, version), folder / name
    specs = [tf.TensorSpec((batch, *x.shape[1:]), x.dtype) for x in model.inputs]
    specs = specs if len(specs) > 1 else specs[0]
    with tempfile.TemporaryDirectory() as exported:
        if version == 3:
            model.export(exported, input_signature=[specs], verbose=False)
        else:
            model.save(exported, signatures=tf.function(model).get_concrete_function(specs))
        converter = tf.lite.TFLiteConverter.from_saved_model(exported)
        if batch is None:
            kinds = tf.lite.OpsSet
            converter.target_spec.supported_ops = [kinds.TFLITE_BUILTINS, kinds.SELECT_TF_OPS]
            converter._experimental_lower_tensor_list_ops = False
        path.write_bytes(converter.convert())
    if batch is None:
        record_model(model, path, batch=2)  # The interpreter has no Flex operations.
    else:
        record_interpreter(path)


def main(folder):
    for entry in SAVED:
        save(folder, *entry)
    for entry in CONVERTED:
        convert(folder, *entry)
    build(models.masked_attention, 3).save(folder / "keras3_masked_attention.keras")
    build(models.stacked, 3).save_weights(folder / "keras3.weights.h5")


if __name__ == "__main__":
    main(Path(__file__).parent)
