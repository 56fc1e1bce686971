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


def cells(x):
    """The GRU and the plain RNN. Their defaults differ from release to release."""
    masked = layers.Masking()(x)
    h = layers.Dense(2)(layers.Flatten()(x))
    sequences, stated = {"return_sequences": True}, {"initial_state": [h]}
    if RELEASE[0] == "3":
        stated["mask"] = keras.ops.any(keras.ops.not_equal(x, 0), axis=-1)
    after = {"reset_after": True, "recurrent_activation": "sigmoid"}
    mixed = [layers.GRUCell(3), layers.LSTMCell(2), layers.SimpleRNNCell(4)]
    return [
        layers.GRU(2, **sequences)(x),
        layers.GRU(2, reset_after=False, recurrent_activation="hard_sigmoid")(x),
        layers.GRU(2, activation="relu", use_bias=False, go_backwards=True, **after)(x),
        *layers.GRU(2, return_state=True, **after, **sequences)(masked, **stated),
        layers.GRU(2, go_backwards=True, unroll=True, **sequences)(masked, **stated),
        layers.GRU(2)(layers.GRU(2, dropout=0.1, **sequences)(masked)),
        layers.Bidirectional(layers.GRU(2, **after, **sequences))(masked),
        *layers.Bidirectional(layers.GRU(2, return_state=True))(x, initial_state=[h, h]),
        layers.SimpleRNN(2, activation="relu", use_bias=False, **sequences)(masked, **stated),
        layers.SimpleRNN(2)(layers.SimpleRNN(2, **sequences)(masked)),
        layers.Bidirectional(layers.SimpleRNN(2, **sequences), "sum")(masked),
        layers.RNN(layers.GRUCell(2, **after))(masked),
        layers.RNN(mixed, **sequences)(x),
    ]


def stateful_cells(x):
    gru = layers.GRU(2, stateful=True, return_sequences=True)(x)
    return [gru, layers.SimpleRNN(2, stateful=True)(x)]


def mixed_states(x):
    """A stack whose cells have one state or two."""
    states = [layers.Dense(2)(layers.Flatten()(x)) for _ in range(4)]
    stack = [layers.GRUCell(2), layers.LSTMCell(2), layers.SimpleRNNCell(2)]
    nested = [states[0], states[1:3], states[3]]
    return flattened(layers.RNN(stack, return_state=True)(x, initial_state=nested))


def flattened(nest):
    if isinstance(nest, (list, tuple)):
        return [leaf for part in nest for leaf in flattened(part)]
    return [nest]


def record(make, extension=".h5", batch=None):
    random, x = np.random.RandomState(0), keras.Input(batch_shape=(batch, STEPS, 3))
    model = keras.Model(x, make(x))
    for layer in model.layers:
        size = 1e-5 if layer.name == "faint" else 0.8
        layer.set_weights([random.uniform(-size, size, w.shape) for w in layer.get_weights()])
    inputs = random.standard_normal((CALLS, 3, STEPS, 3)).astype(np.float32)
    inputs[:, 0, -3:], inputs[:, 1, :2], inputs[:, 2, 2] = 0, 0, 0
    path = f"keras{RELEASE[0]}.{RELEASE[1]}_{BACKEND}_{make.__name__}{extension}"
    model.save(path)
    save_calls(model, inputs, path)


def save_calls(model, inputs, path):
    calls = [model.predict_on_batch(batch) for batch in inputs]
    outputs = {f"output{i}": np.stack([call[i] for call in calls]) for i in range(len(calls[0]))}
    np.savez_compressed(f"{path}.npz", input0=inputs, **outputs)


def record_cudnn():
    """These layers need a GPU. Keras converts their weights as it loads them into plain ones."""
    import tensorflow as tf

    def network(gru, lstm):
        x = keras.Input((STEPS, 3))
        y = layers.Bidirectional(gru(2, return_sequences=True))(x)
        return keras.Model(x, [y, lstm(5, go_backwards=True)(y)])

    old, random = tf.compat.v1.keras.layers, np.random.RandomState(0)
    model, plain = network(old.CuDNNGRU, old.CuDNNLSTM), network(layers.GRU, layers.LSTM)
    model.set_weights([random.uniform(-0.8, 0.8, w.shape) for w in model.get_weights()])
    path = "keras2.15_cudnn.h5"
    model.save(path)
    plain.load_weights(path)
    inputs = random.standard_normal((CALLS, 3, STEPS, 3)).astype(np.float32)
    save_calls(plain, inputs, path)


def save_unrolled_archive():
    """An archive does not name its backend."""
    lstm = layers.LSTM(2, return_sequences=True, unroll=True)
    stack = [keras.Input((STEPS, 3)), layers.Masking(), layers.Bidirectional(lstm, name="both")]
    keras.Sequential(stack).save("keras3_unrolled_masked.keras")


if __name__ == "__main__":
    if BACKEND == "jax":
        save_unrolled_archive()
    record(masks)
    record(cells)
    if RELEASE[:2] == ["2", "15"]:
        record_cudnn()
    if BACKEND == "tensorflow" and RELEASE[:2] != ["2", "2"]:
        record(cells, ".keras")
        record(stateful_cells, ".keras", batch=3)
        record(mixed_states, ".keras")
    if BACKEND == "theano":
        record(windows)
