"""What the architecture page promises, beyond the order of imports that the linter checks."""

import re
from pathlib import Path

import pytest

from lstmc.ops.cells import KINDS

SOURCE = Path(__file__).parents[1] / "codegen/lstmc"
ANY_CELL = ["passes/time", "passes/layout", "passes/precision", "verify", "measure"]


def kinds_named(text):
    """As a word or as part of an identifier, or by a port that only that kind has."""
    words = {word.lower() for word in re.findall(r"[A-Z]{2,}(?![a-z])|[A-Za-z][a-z]*", text)}
    ports = {port for kind in KINDS for state in kind.states[1:] for port in state[1:]}
    # The ports of a cell without gates, such as "bias", are those of any layer.
    ports |= {port for kind in KINDS if len(kind.input_ports) > 1 for port in kind.weight_ports}
    return {kind.name for kind in KINDS} & words | ports & set(re.findall(r"\w+", text))


@pytest.mark.parametrize("package", ANY_CELL)
def test_it_names_no_kind_of_cell(package):
    named = {path.name: kinds_named(path.read_text()) for path in (SOURCE / package).rglob("*.py")}
    assert named
    assert not {file: kinds for file, kinds in named.items() if kinds}


@pytest.mark.parametrize(
    "text", ['op == "integer_lstm"', "FixedLstm", "an LSTM's", "cell_state_in"]
)
def test_a_name_is_found_however_it_is_spelt(text):
    assert kinds_named(text)
    assert not kinds_named("import lstmc  # LSTMC_PORTABLE")
