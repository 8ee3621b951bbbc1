import pickle

import numpy as np
import pandas as pd
import pytest

import bncore as bn
from bncore._runtime.limits import MAX_COLUMNS, MAX_STATES


def states(frame, **options):
    data = bn.Data(frame, **options)
    return {name: labels.tolist() for name, labels in zip(data.names, data.states, strict=True)}


def test_labels_keep_their_own_types():
    frame = pd.DataFrame(
        {"flag": [True, False, True], "sign": [1, -1, 0], "word": ["b", "a", "1"], "mixed": [2, "x", 2]}
    )
    found = states(frame)
    assert found == {"flag": [False, True], "sign": [-1, 0, 1], "word": ["1", "a", "b"], "mixed": [2, "x"]}
    assert [type(found[name][0]) for name in frame] == [bool, int, str, int]
    assert pickle.loads(pickle.dumps(bn.Data(frame))).to_frame().astype(object).equals(frame.astype(object))


@pytest.mark.parametrize("dtype", [object, "string", "str", "category"])
def test_every_kind_of_blank_is_a_blank_and_no_row_is_dropped(dtype):
    data = bn.Data(pd.DataFrame({"a": pd.Series(["x", None, np.nan, pd.NA, "nan"], dtype=object).astype(dtype)}))
    assert data.states[0].tolist() == ["nan", "x"]
    assert data.codes[0].tolist() == [1, -1, -1, -1, 0]


def test_whole_numbers_with_blanks_stay_whole():
    assert [type(label) for label in states(pd.DataFrame({"a": [1, None, 3]}))["a"]] == [int, int]


def test_a_later_edit_to_the_frame_does_not_reach_the_data():
    frame = pd.DataFrame({"a": pd.Categorical(["x", "y"])})
    data = bn.Data(frame)
    frame.loc[0, "a"] = None
    assert data.codes[0].tolist() == [0, 1]


def test_states_can_be_declared():
    frame = pd.DataFrame({"a": ["b", "a", None]})
    assert states(frame, states={"a": ["c", "b", "a"]}) == {"a": ["c", "b", "a"]}
    with pytest.raises(ValueError, match="column 'a' holds 'b'"):
        bn.Data(frame, states={"a": ["a"]})


@pytest.mark.parametrize("size", [126, 127, 128, 32_766, 32_767, 32_768])
def test_codes_hold_at_the_edges_of_their_types(size):
    frame = pd.DataFrame({"a": np.arange(size), "b": np.arange(size) % 2})
    for table in frame, frame.astype("category"):
        assert bn.score(bn.DAG("ab", [("a", "b")]), table, "loglik") == pytest.approx(-size * np.log(size))


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda: [[1, 2]], "not list"),
        (lambda: pd.DataFrame({"a": []}), "empty"),
        (lambda: pd.DataFrame([[1, 2]], columns=[1, "1"]), "'1' appears more than once"),
        (lambda: pd.DataFrame({"a": [None, None]}), "blank in every row"),
        (lambda: pd.DataFrame({"a": [[1], [2]]}), "cannot be states"),
        (lambda: pd.DataFrame({"a": np.linspace(0, 1, 99)}), "'a' looks continuous"),
        (lambda: pd.DataFrame(np.zeros((1, MAX_COLUMNS + 1), int)), "the limit is"),
        (lambda: pd.DataFrame({"id": np.arange(MAX_STATES + 1)}), "'id' has 1,000,001 states"),
    ],
)
def test_a_bad_table_is_refused_with_its_cause(make, cause):
    with pytest.raises(ValueError, match=cause):
        bn.Data(make())


@pytest.mark.parametrize("labels", [["b", None, "é", "B", "b", "", "\U0001f600", "\uffff"], ["x"]])
def test_text_is_encoded_alike_however_it_is_held(labels):
    in_two_pieces = pd.concat([pd.Series(labels, dtype="str"), pd.Series(labels[::-1], dtype="str")], ignore_index=True)
    held, plain = (bn.Data(pd.DataFrame({"a": column})) for column in (in_two_pieces, in_two_pieces.astype(object)))
    assert held.states[0].tolist() == plain.states[0].tolist() == sorted(set(labels) - {None})
    assert held.codes[0].tolist() == plain.codes[0].tolist()
