"""Records Keras 3 models in bfloat16 and after `model.quantize`, with the outputs that Keras gives.

Run it with Keras and any backend installed. It writes into the folder `reduced` beside it.
"""

from pathlib import Path

import keras
import numpy as np
from keras import layers

FOLDER = Path(__file__).parent / "reduced"
RANDOM = np.random.default_rng(0)
WORDS = RANDOM.integers(0, 11, (1, 4)).astype(np.int32)
FEATURES = RANDOM.uniform(-1, 1, (1, 4, 3)).astype(np.float32)


def seeded(model):
    model.set_weights([RANDOM.uniform(-0.6, 0.6, w.shape) for w in model.get_weights()])
    return model


def tagger(*, distributed=False):
    """Odd sizes leave half of an int4 byte unused."""
    hidden = layers.Dense(15, activation="tanh")
    stack = [
        keras.Input((4,), batch_size=1, dtype="int32"),
        layers.Embedding(11, 7),
        layers.LSTM(9, return_sequences=True),
        layers.TimeDistributed(hidden) if distributed else hidden,
        layers.Dense(5, use_bias=False),
    ]
    return seeded(keras.Sequential(stack))


def attention():
    x = keras.Input((4, 3), batch_size=1)
    return seeded(keras.Model(x, layers.MultiHeadAttention(2, 4)(x, x)))


def in_bfloat16():
    stack = [
        keras.Input((4, 3), batch_size=1, dtype="bfloat16"),
        layers.LSTM(16, dtype="bfloat16"),
        layers.Dense(8, dtype="bfloat16"),
    ]
    return seeded(keras.Sequential(stack))


def record(name, model, x):
    model.save(FOLDER / f"{name}.keras")
    y = model(x)
    if any(isinstance(layer, layers.TimeDistributed) for layer in model.layers):
        # The wrapper leaves out a quantized layer's scales, so the layer is called without it.
        y = x
        for layer in model.layers:
            y = getattr(layer, "layer", layer)(y)
    np.savez(FOLDER / f"{name}.npz", input=x, output=np.asarray(y, np.float32))


def record_quantized(name, model, x, *mode, **options):
    model.quantize(*mode, **options)
    record(name, model, x)


if __name__ == "__main__":
    FOLDER.mkdir(exist_ok=True)
    if keras.__version__.startswith("3.11."):
        # This release packs int4 along the other axis.
        record_quantized("int4_keras3.11", tagger(), WORDS, "int4")
    else:
        blocks = keras.quantizers.Int4QuantizationConfig
        record("bfloat16", in_bfloat16(), FEATURES)
        record_quantized("int8", tagger(distributed=True), WORDS, "int8")
        record_quantized("int8_attention", attention(), FEATURES, "int8")
        record_quantized("int4_blocks", tagger(), WORDS, config=blocks(block_size=4))
        record_quantized("int4_channels", tagger(), WORDS, config=blocks(block_size=-1))
        head = keras.Sequential([keras.Input((4, 3), batch_size=1), layers.Dense(2)])
        head.quantize("float8")
        head.save(FOLDER / "float8.keras")
