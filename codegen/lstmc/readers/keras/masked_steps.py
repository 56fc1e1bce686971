"""What a recurrent layer gives for a masked step, which each backend's loop decides for itself."""

from enum import Enum, auto

from lstmc.graph import refusal
from lstmc.readers.keras.call import Call

_JAX_LOOP = ("jax", "numpy")


class MaskedOutput(Enum):
    ZERO = auto()
    # The previous output, which is zero before the first valid step.
    PREVIOUS = auto()
    # The state, which is the initial one before the first valid step.
    STATE = auto()
    # TensorFlow's unrolled backward pass zeroes by a mask that it has not reversed: a masked
    # first step repeats the previous output, and zeroes the last step's in its place.
    PREVIOUS_WITH_MIRRORED_ZEROS = auto()


def masked_output(call: Call, *, zero_asked: bool, from_zero: bool) -> MaskedOutput:
    """`zero_asked` is zero_output_for_mask, and `from_zero` says that the state starts at zero."""
    if call.option("unroll", False):
        return _unrolled_zero(call) if zero_asked else MaskedOutput.PREVIOUS
    if zero_asked:
        return MaskedOutput.ZERO
    if call.dialect.loop_repeats_initial_state:
        return MaskedOutput.STATE
    if call.dialect.backend is None and not from_zero:
        _note_jax(call, "gives zero for masked steps before the first valid one", "its state")
    return MaskedOutput.PREVIOUS


def _unrolled_zero(call: Call) -> MaskedOutput:
    backend = call.dialect.backend
    if backend in _JAX_LOOP:
        return MaskedOutput.PREVIOUS
    if not (call.option("go_backwards", False) and call.option("return_sequences", False)):
        if backend is None:
            _note_jax(call, "gives zero for masked steps", "the previous output")
        return MaskedOutput.ZERO
    if backend != "tensorflow":
        raise refusal(
            "with unroll=True, each backend of Keras masks a backward pass differently, and the "
            "file does not name TensorFlow or JAX as its own",
            'Save it on the backend that trained it with model.save("model.h5"), which names that.',
        )
    call.builder.note(
        f"As in Keras on TensorFlow, the unrolled backward pass {call.layer.name!r} zeroes the "
        "steps that mirror the masked ones. With unroll=False, Keras zeroes the masked ones."
    )
    return MaskedOutput.PREVIOUS_WITH_MIRRORED_ZEROS


def _note_jax(call: Call, ours: str, theirs: str) -> None:
    call.builder.note(
        f"As on TensorFlow, {call.layer.name!r} {ours}; on JAX it gives {theirs}. "
        "Only an .h5 file names its backend."
    )
