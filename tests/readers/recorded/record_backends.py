"""Saves the layers whose results depend on Keras's backend, with what that backend gives.

Run `KERAS_BACKEND=BACKEND python record_backends.py` here, once in each of these installations:

    theano      keras 2.2.4 and theano 1.0.5, on Python 3.7, with THEANO_FLAGS=cxx=,optimizer=None
    tensorflow  keras 2.2.4 and tensorflow 1.13.1, on Python 3.7
    tensorflow  keras 2.15 and tensorflow 2.15
    tensorflow  keras 3.16 and tensorflow
    jax         keras 3.16 and jax
"""

import keras
import numpy as np
from keras import layers

BACKEND, RELEASE = keras.backend.backend(), keras.__version__.split(".")
STEPS, CALLS = 8, 2


def windows(x):
    image = layers.Reshape((4, 3, 2))(x)
    faint = layers.Dense(2, use_bias=False, name="faint")(layers.Flatten()(x))
    return [
        layers.Conv1D(2, 3)(x),
        layers.Conv1D(2, 3, padding="causal", dilation_rate=2)(x),
        layers.Conv1D(2, 4, padding="same")(x),
        layers.Conv1D(2, 2, padding="same", dilation_rate=3)(x),
        layers.Conv1D(2, 3, strides=2, padding="same")(x),
        layers.Conv2D(2, (2, 3), strides=(3, 2), padding="same")(image),
        layers.Conv2D(2, 2, data_format="channels_first")(image),
        layers.SeparableConv1D(2, 4, strides=2, padding="same", depth_multiplier=2)(x),
        layers.SeparableConv2D(2, (3, 2))(image),
        layers.DepthwiseConv2D(2, padding="same", depth_multiplier=2)(image),
        layers.Conv2DTranspose(2, (2, 3), strides=(3, 2))(image),
        layers.Conv2DTranspose(2, 3, strides=2, padding="same")(image),
        layers.MaxPooling1D(2, padding="same")(x),
        layers.MaxPooling1D(5, 1, "same")(x),
        layers.AveragePooling1D(3, 2, "same")(x),
        layers.AveragePooling1D(4, 3, "same")(x),
        layers.MaxPooling2D((3, 2), padding="same")(image),
        layers.Dot(1, normalize=True)([faint, faint]),
    ]


def masks(x):
    masked = layers.Masking()(x)
    h = layers.Dense(2)(layers.Flatten()(x))
    stated = {"initial_state": [h, h]}
    if RELEASE[0] == "3":
        stated["mask"] = keras.ops.any(keras.ops.not_equal(x, 0), axis=-1)
    outputs = []
    for unroll in (False, True):
        sequences = {"return_sequences": True, "unroll": unroll}
        outputs += [
            layers.Bidirectional(layers.LSTM(2, **sequences))(masked),
            layers.Bidirectional(layers.LSTM(2, unroll=unroll))(masked),
            layers.LSTM(2, **sequences)(masked, **stated),
            layers.LSTM(2, go_backwards=True, **sequences)(masked, **stated),
        ]
        zeroing = {"go_backwards": True, "zero_output_for_mask": True}
        if RELEASE[:2] != ["2", "2"]:
            outputs.append(layers.LSTM(2, **zeroing, **sequences)(masked, **stated))
        if RELEASE[0] == "3":
            outputs.append(layers.LSTM(2, **zeroing, unroll=unroll)(masked))
    return outputs


def record(make):
    random, x = np.random.RandomState(0), keras.Input((STEPS, 3))
    model = keras.Model(x, make(x))
    for layer in model.layers:
        size = 1e-5 if layer.name == "faint" else 0.8
        layer.set_weights([random.uniform(-size, size, w.shape) for w in layer.get_weights()])
    inputs = random.standard_normal((CALLS, 3, STEPS, 3)).astype(np.float32)
    inputs[:, 0, -3:], inputs[:, 1, :2], inputs[:, 2, 2] = 0, 0, 0
    calls = [model.predict_on_batch(batch) for batch in inputs]
    outputs = {f"output{i}": np.stack([call[i] for call in calls]) for i in range(len(calls[0]))}
    path = f"keras{RELEASE[0]}.{RELEASE[1]}_{BACKEND}_{make.__name__}.h5"
    model.save(path)
    np.savez_compressed(f"{path}.npz", input0=inputs, **outputs)


def save_unrolled_archive():
    """An archive does not name its backend."""
    lstm = layers.LSTM(2, return_sequences=True, unroll=True)
    stack = [keras.Input((STEPS, 3)), layers.Masking(), layers.Bidirectional(lstm, name="both")]
    keras.Sequential(stack).save("keras3_unrolled_masked.keras")


if __name__ == "__main__":
    if BACKEND == "jax":
        save_unrolled_archive()
    record(masks)
    if BACKEND == "theano":
        record(windows)
