"""The kinds of cell. Each has its meaning in real numbers, and in fixed point."""

from lstmc.ops.cells.gru import Gru
from lstmc.ops.cells.gru_fixed_point import FixedGru
from lstmc.ops.cells.lstm import Lstm
from lstmc.ops.cells.lstm_fixed_point import FixedLstm
from lstmc.ops.cells.rnn import Rnn
from lstmc.ops.cells.rnn_fixed_point import FixedRnn
from lstmc.ops.recurrence import Recurrence
from lstmc.ops.recurrent import FixedCell

KINDS: dict[type[Recurrence], type[FixedCell]] = {Lstm: FixedLstm, Gru: FixedGru, Rnn: FixedRnn}
