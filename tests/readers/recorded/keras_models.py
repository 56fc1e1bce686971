"""The Keras models that `record_keras.py` saves and converts. Each takes the Keras to build with.

Most have many outputs, so that one small file tries many options.
"""

import numpy as np


def stacked(keras):
    layers = keras.layers
    return keras.Sequential(
        [
            keras.Input((6, 3)),
            layers.LSTM(5, return_sequences=True),
            layers.Dropout(0.2),
            layers.LSTM(4),
            layers.Dense(3, activation="softmax"),
        ]
    )


def dropping(keras):
    """Keras 3 keeps the seed of this dropout in a variable, which the converter leaves in."""
    lstm = keras.layers.LSTM(5, dropout=0.1, recurrent_dropout=0.2)
    return keras.Sequential([keras.Input((6, 3)), lstm])


def stateful(keras):
    layers = keras.layers
    return keras.Sequential(
        [
            keras.Input((4, 3), batch_size=1),
            layers.LSTM(5, stateful=True, return_sequences=True),
            layers.Dense(2),
        ]
    )


def recurrent(keras):
    layers = keras.layers
    x, h, c = (
        keras.Input((5, 3), name="x"),
        keras.Input((2,), name="h"),
        keras.Input((2,), name="c"),
    )
    sequences = {"return_sequences": True}
    outputs = [
        layers.LSTM(2, go_backwards=True, **sequences)(x),
        layers.LSTM(2, go_backwards=True, use_bias=False)(x),
        layers.LSTM(2, activation="relu", recurrent_activation="hard_sigmoid")(x),
        layers.LSTM(2, activation=None, unroll=True)(x),
        *layers.LSTM(2, return_state=True, name="stated", **sequences)(x, initial_state=[h, c]),
        layers.RNN(layers.LSTMCell(2, activation="softsign"), **sequences)(x),
        layers.RNN([layers.LSTMCell(3), layers.LSTMCell(2)], go_backwards=True, **sequences)(x),
        *(
            layers.Bidirectional(layers.LSTM(2, **sequences), mode)(x)
            for mode in ("concat", "sum", "mul", "ave")
        ),
        *layers.Bidirectional(layers.LSTM(2, return_state=True), None)(x, [h, c, c, h]),
        layers.Bidirectional(
            layers.LSTM(2, **sequences),
            backward_layer=layers.LSTM(3, activation="sigmoid", go_backwards=True, **sequences),
        )(x),
    ]
    return keras.Model([x, h, c], outputs)


def masks(keras):
    layers = keras.layers
    x, h = keras.Input((6, 3), name="x"), keras.Input((2,), name="h")
    tokens = keras.Input((6,), dtype="int32", name="tokens")
    sequences = {"return_sequences": True}
    masked = layers.Masking()(x)
    embedded = layers.Embedding(4, 3, mask_zero=True)(tokens)

    def summary(sequence):
        return layers.LSTM(2)(sequence)

    outputs = [
        layers.LSTM(2, **sequences)(masked),
        layers.LSTM(2, **sequences)(masked, initial_state=[h, h]),
        layers.LSTM(2, go_backwards=True, **sequences)(masked, initial_state=[h, h]),
        layers.LSTM(2)(embedded, initial_state=[h, h]),
        layers.LSTM(2, zero_output_for_mask=True)(embedded),
        summary(layers.LSTM(2, go_backwards=True, **sequences)(masked)),
        summary(layers.Bidirectional(layers.LSTM(2, **sequences))(embedded)),
        layers.Bidirectional(layers.LSTM(2))(layers.SpatialDropout1D(0.1)(embedded)),
        summary(layers.TimeDistributed(layers.Dense(2))(masked)),
        summary(layers.LayerNormalization()(layers.Dense(3)(masked))),
        summary(layers.Conv1D(2, 1)(masked)),
        *(
            summary(merge()([masked, embedded]))
            for merge in (layers.Add, layers.Multiply, layers.Maximum, layers.Concatenate)
        ),
        layers.GlobalAveragePooling1D()(masked),
    ]
    return keras.Model([x, h, tokens], outputs)


def windows(keras):
    layers = keras.layers
    x = keras.Input((8, 4))
    image = layers.Reshape((4, -1, 2))(x)
    outputs = [
        layers.Conv1D(3, 3, padding="causal", dilation_rate=2, activation="relu")(x),
        layers.Conv1D(2, 3, strides=2, padding="same", use_bias=False)(x),
        layers.SeparableConv1D(3, 2, depth_multiplier=2)(x),
        layers.DepthwiseConv1D(3, padding="same")(x),
        layers.Conv2D(3, (2, 3), strides=(2, 1), padding="same", activation="tanh")(image),
        layers.DepthwiseConv2D(2, depth_multiplier=2)(image),
        layers.MaxPooling1D(3, 2, "same")(x),
        layers.AveragePooling1D(3, 2, "same")(x),
        layers.MaxPooling2D()(image),
        layers.GlobalMaxPooling1D()(x),
        layers.GlobalAveragePooling2D(keepdims=True)(image),
        layers.ZeroPadding1D((2, 1))(x),
        layers.Cropping2D(((1, 0), (1, 1)))(image),
        layers.UpSampling1D(2)(x),
        layers.TimeDistributed(layers.Conv1D(2, 2))(image),
        layers.BatchNormalization()(x),
        layers.BatchNormalization(axis=1, scale=False)(x),
        layers.LayerNormalization(axis=(1, 2), center=False)(x),
        layers.Normalization()(x),
        layers.Normalization(mean=0.5, variance=4.0, invert=True)(x),
        layers.UnitNormalization()(x),
    ]
    return keras.Model(x, outputs)


def decoder(keras):
    layers = keras.layers
    x, y = keras.Input((4, 3), name="x"), keras.Input((5, 3), name="y")
    image, keys = layers.Reshape((2, 3, 2))(x), layers.Dense(3)(y)
    inner = keras.Input((4, 3))
    block = keras.Model(inner, layers.MultiHeadAttention(2, 2)(inner, layers.Dense(2)(inner)))
    outputs = [
        layers.Conv1DTranspose(2, 3, activation="relu")(x),
        layers.Conv1DTranspose(2, 5, strides=2, padding="same")(x),
        layers.Conv1DTranspose(2, 2, strides=3, use_bias=False)(x),
        layers.Conv2DTranspose(3, (2, 4), strides=(3, 2), padding="same")(image),
        layers.Attention()([x, x], use_causal_mask=True),
        *layers.Attention(use_scale=True)([x, y, keys], return_attention_scores=True),
        layers.Attention(use_scale=True, score_mode="concat")([x, y]),
        layers.AdditiveAttention()([x, y]),
        layers.MultiHeadAttention(2, 3, dropout=0.1)(x, y, keys),
        *layers.MultiHeadAttention(3, 2, 4, use_bias=False, output_shape=(2, 2))(
            query=x, value=y, use_causal_mask=True, return_attention_scores=True
        ),
        block(x),
    ]
    return keras.Model([x, y], outputs)


def pointwise(keras):
    layers = keras.layers
    x, y = keras.Input((4, 3), name="x"), keras.Input((3,), name="y")
    other = layers.RepeatVector(4)(y)
    functions = [
        "elu",
        "selu",
        "softplus",
        "swish",
        "gelu",
        "exponential",
        "hard_sigmoid",
        "mish",
        "softmax",
    ]
    merges = (layers.Add, layers.Subtract, layers.Multiply, layers.Average, layers.Minimum)
    outputs = [
        *(layers.Activation(name)(x) for name in functions),
        *(merge()([x, other]) for merge in merges),
        layers.Add()([x, y]),
        layers.Concatenate(axis=1)([x, other]),
        layers.Dot(2, normalize=True)([x, other]),
        layers.Dot((2, 1))([x, y]),
        layers.LeakyReLU()(x),
        layers.ReLU(max_value=1.0, negative_slope=0.1, threshold=0.2)(x),
        layers.PReLU(shared_axes=[1])(x),
        layers.Softmax(axis=1)(x),
        layers.Rescaling(0.5, 1.0)(x),
        layers.Flatten()(layers.Permute((2, 1))(layers.GaussianNoise(1.0)(x))),
        x[:, -1, :] * 2.0 + y,
    ]
    return keras.Model([x, y], outputs)


def nested(keras):
    """A nested model's weights are stored trainable ones first, and a shared layer's only once."""
    layers = keras.layers
    shared = layers.Dense(3)
    encoder = keras.Sequential(
        [
            keras.Input((5, 3)),
            layers.BatchNormalization(),
            layers.Dense(3, trainable=False),
            shared,
            layers.LSTM(3, return_sequences=True),
        ]
    )
    inner = keras.Input((5, 3))
    _, h, c = layers.LSTM(3, return_state=True)(encoder(inner))
    block = keras.Model(inner, [h, c])
    per_step = keras.Sequential([keras.Input((3,)), layers.BatchNormalization(), layers.Dense(3)])
    x = keras.Input((5, 3))
    first, second = block(shared(x)), block(layers.TimeDistributed(per_step)(x))
    return keras.Model(x, layers.Dense(2)(layers.Concatenate()([shared(first[0]), second[1]])))


def with_lambda(keras):
    layers = keras.layers
    return keras.Sequential([keras.Input((3,)), layers.Lambda(lambda x: x * 2, name="doubler")])


def masked_attention(keras):
    x = keras.Input((4, 3))
    masked = keras.layers.Masking()(x)
    return keras.Model(x, keras.layers.Attention(name="focus")([masked, masked]))


def sequence(keras, **options):
    layers = keras.layers
    return keras.Sequential(
        [
            keras.Input((6, 3)),
            layers.Conv1D(4, 2, padding="causal", activation="relu"),
            layers.LSTM(5, return_sequences=True, **options),
            layers.Bidirectional(layers.LSTM(2, return_sequences=True, **options)),
            layers.Dense(2),
        ]
    )


def unrolled(keras):
    return sequence(keras, unroll=True)


def randomize(model, random):
    """Weights that all differ, as defaults of zero and one would hide a wrong order."""
    for weight in model.weights:
        if np.asarray(weight).dtype.kind == "f":
            values = random.uniform(-0.8, 0.8, tuple(weight.shape))
            weight.assign(np.abs(values) + 0.2 if "variance" in weight.name else values)
    for layer in model.layers:
        if hasattr(layer, "finalize_state"):
            layer.finalize_state()
