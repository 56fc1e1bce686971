"""The update of each kind of cell, in floats and in integers, by the name of its operation."""

from lstmc.emit.cells.base import CellUpdate
from lstmc.emit.cells.gru import GruUpdate, IntegerGruUpdate
from lstmc.emit.cells.integer_lstm import IntegerLstmUpdate
from lstmc.emit.cells.lstm import LstmUpdate
from lstmc.emit.cells.rnn import IntegerRnnUpdate, RnnUpdate

UPDATES: dict[str, type[CellUpdate]] = {
    "lstm": LstmUpdate,
    "integer_lstm": IntegerLstmUpdate,
    "gru": GruUpdate,
    "integer_gru": IntegerGruUpdate,
    "rnn": RnnUpdate,
    "integer_rnn": IntegerRnnUpdate,
}
