import numpy as np
import pytest

from lstmc.verify.trials import seeded_trials
from tests.support import Network, cli


def embedding(**attributes):
    net = Network()
    narrowed = net.apply("cast", {"input": net.input("ids", 40, dtype="int64")}, dtype="int32")
    ports = {"input": net.weight(500, 4), "indices": narrowed}
    return net.model(net.apply("gather", ports, name="words", **attributes))


@pytest.mark.parametrize("command", [["run", "--golden"], ["run"], ["verify"]])
def test_a_bad_index_is_named_and_gives_zeros(tmp_path, command):
    embedding().save(tmp_path / "model.json")
    ids = np.ones((2, 40), int)
    ids[1, 7], ids[1, 9] = 500, -1
    np.save(tmp_path / "ids.npy", ids)
    written = ["--output", tmp_path / "out.npz"] if command[0] == "run" else []
    result = cli(*command, tmp_path / "model.json", "--input", tmp_path / "ids.npy", *written)
    assert result.exit_code == 0
    assert result.stderr == (
        "warning: node 'words' (gather): the index 500 at [7] of 'cast0.output' in call 1 is "
        "outside the table, so it gives zeros, as do 1 more. Valid indices run from 0 to 499.\n"
    )
    if written:
        rows = np.load(tmp_path / "out.npz")["words.output"]
        np.testing.assert_array_equal(rows.any(axis=-1), ids == 1)


@pytest.mark.filterwarnings("error")
def test_negative_indices_are_valid_where_they_count_from_the_end():
    model = embedding(from_end=True)
    [last], [from_end] = (model.evaluate(np.full(40, index)).values() for index in (499, -1))
    np.testing.assert_array_equal(last, from_end)


def test_seeded_indices_cover_the_table_and_leave_it():
    trials = seeded_trials(embedding()._graph, {})
    drawn = np.concatenate([call["ids"] for trial in trials for call in trial.inputs])
    assert {0, 499, -1, 500, 2**63 - 1} <= set(drawn.tolist())
    assert np.histogram(drawn, 5, (1, 498))[0].min() > 20
