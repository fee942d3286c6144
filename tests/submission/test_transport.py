"""The limits are those of SAS's record layout of version 5. pandas is the independent reader."""

import re
from pathlib import Path

import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pkvpc.errors import DataError
from pkvpc.submission import transport
from pkvpc.submission.datasets import DataSet
from tests.submission.readers import assert_pandas_reads

FILE = Path("data.csv")
SIZES = st.floats(transport.SMALLEST, transport.LARGEST)
NUMBERS = st.one_of(SIZES, SIZES.map(lambda x: -x), st.sampled_from([0.0, 1.0, float("nan")]))


def write(table, folder):
    data = DataSet("pk", "Data", table, [{"label": "A label", "unit": ""}] * table.shape[1])
    data.write_transport(folder / "pk.xpt")
    (folder / "pk.csv").write_bytes(data.csv())
    return folder / "pk.xpt", folder / "pk.csv"


@settings(max_examples=15)
@given(st.lists(st.tuples(NUMBERS, st.text(max_size=30)), min_size=1, max_size=8))
def test_any_table_reads_back_as_its_csv(tmp_path_factory, rows):
    table = pd.DataFrame(rows, columns=["X", "T"])
    mapped = transport.text_map(table["T"].unique(), name="T", file=FILE)
    table["T"] = [mapped.get(text, text) for text in table["T"]]
    files = write(table, tmp_path_factory.mktemp("xpt"))
    assert transport.difference(*files) == ""
    assert_pandas_reads(files[0])


def test_pandas_gets_the_last_rows_of_a_narrow_table_with_blank_texts(tmp_path):
    table = pd.DataFrame({"X": [1.0, 2.0, 3.0], "T": ["x" * 16, "", ""]})
    assert_pandas_reads(write(table, tmp_path)[0])


def test_a_changed_value_is_found(tmp_path):
    held, csv = write(pd.DataFrame({"X": [0.1, 0.2], "T": ["a", "b"]}), tmp_path)
    csv.write_text("X,T\n0.1,a\n0.20000000000000004,b\n")
    assert transport.difference(held, csv) == "X differs from pk.csv in record 2."


@given(st.lists(st.text(max_size=12) | st.sampled_from(["WT", "wt", "BODYWEIGHT"]), max_size=12))
def test_names_fit_and_stay_distinct(names):
    fitted = transport.variable_names(names)
    assert len(set(fitted)) == len(names)
    assert all(re.fullmatch("[A-Z][A-Z0-9_]{0,7}", name) for name in fitted)


def test_texts_fit_and_stay_distinct():
    texts = ["Zurich", "Zürich", "µg", "x" * 201, "x" * 202, "=1+1", "-1.5"]
    mapped = transport.text_map(texts, name="T", file=FILE)
    assert (mapped["µg"], mapped["=1+1"]) == ("ug", "'=1+1")
    assert set(texts) - set(mapped) == {"Zurich", "-1.5"}
    new = {mapped.get(text, text) for text in texts}
    assert len(new) == len(texts)
    assert all(text.isascii() and len(text) <= 200 for text in new)


@pytest.mark.parametrize("value", [1e75, -1e-80])
def test_a_number_beyond_the_format_is_refused(value):
    with pytest.raises(DataError, match=r"data\.csv, line 7: DV is outside the range"):
        transport.require_in_range(pd.Series({6: 0.0, 7: value}), name="DV", file=FILE)
