"""The update of each kind of cell, in floats and in integers, by the name of its operation."""

from collections.abc import Callable
from typing import Any

from lstmc.emit.cells.base import CellUpdate
from lstmc.emit.cells.gru import GruUpdate, IntegerGruUpdate
from lstmc.emit.cells.integer_lstm import IntegerLstmUpdate
from lstmc.emit.cells.lstm import LstmUpdate
from lstmc.emit.cells.rnn import IntegerRnnUpdate, RnnUpdate
from lstmc.emit.kernel import Settings

UPDATES: dict[str, Callable[[Any, Settings], CellUpdate]] = {
    "lstm": LstmUpdate,
    "integer_lstm": IntegerLstmUpdate,
    "gru": GruUpdate,
    "integer_gru": IntegerGruUpdate,
    "rnn": RnnUpdate,
    "integer_rnn": IntegerRnnUpdate,
}
