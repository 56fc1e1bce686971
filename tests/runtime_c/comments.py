"""Reads error bounds from the runtime's comments, so that tests enforce those very numbers."""

import re

from lstmc.emit.runtime import runtime_file


def stated(header, phrase, function=None):
    """The number at `{}` in a phrase: of the whole header, or of this function's comment."""
    text = runtime_file(header).decode().replace("\n * ", " ")
    if function:
        text = text[: text.index(f"LSTMC_INLINE lstmc_vec {function}(")].rpartition("\n\n")[2]
    pattern = re.escape(phrase).replace(r"\{\}", r"(\d+(?:\.\d+)?(?:e-\d+)?)")
    [number] = re.findall(pattern, text)
    return float(number)
