"""Merged cells, and formulas that no spreadsheet has computed."""

import pandas as pd
import pytest
import xlsxwriter

import linbayes as lb
from linbayes.core.errors import LinbayesWarning

pytestmark = pytest.mark.filterwarnings("error::linbayes.core.errors.LinbayesWarning")


@pytest.mark.parametrize(("top", "left"), [(0, 0), (2, 1)])
def test_merged_cells_share_their_value(tmp_path, top, left):
    with xlsxwriter.Workbook(path := tmp_path / "t.xlsx") as book:
        sheet = book.add_worksheet()
        sheet.write_row(top, left, ["region", "n", "rate"])
        sheet.merge_range(top + 1, left, top + 2, left, "north")
        sheet.merge_range(top + 3, left, top + 4, left, "south")
        sheet.write_column(top + 1, left + 1, [1, 2, 3, 4])
        sheet.merge_range(top + 1, left + 2, top + 3, left + 2, 2.5)
    assert lb.read_table(path).rows() == [("north", 1, 2.5), ("north", 2, 2.5), ("south", 3, 2.5), ("south", 4, None)]


def test_the_merged_index_that_pandas_writes(tmp_path):
    frame = pd.DataFrame({"a": list("ppqq"), "b": list("uvuv"), "size": [1.5, 2.5, 3.5, 4.5]})
    frame.set_index(["a", "b"]).to_excel(path := tmp_path / "t.xlsx", engine="xlsxwriter")
    assert lb.read_table(path).to_dict(as_series=False) == frame.to_dict("list")


def formulas(path, values):
    with xlsxwriter.Workbook(path) as book:
        sheet = book.add_worksheet()
        sheet.write_row("A1", ["n", "twice"])
        for row, value in enumerate(values, 1):
            sheet.write(row, 0, row - 1)
            sheet.write_formula(row, 1, f"=2*A{row + 1}", None, value)
    return path


@pytest.mark.parametrize("values", [["", "", ""], [0, 0, 0]])
def test_formulas_without_values(tmp_path, values):
    with pytest.warns(LinbayesWarning, match=r"formulas have no stored value.*3, from cell B2"):
        lb.read_table(formulas(tmp_path / "t.xlsx", values))


def test_the_first_formula_without_a_value_is_named(tmp_path):
    with pytest.warns(LinbayesWarning, match="1, from cell B4"):
        assert lb.read_table(formulas(tmp_path / "t.xlsx", [0, 2, ""]))["twice"].to_list() == [0, 2, None]


def test_formulas_with_values(tmp_path):
    assert lb.read_table(formulas(tmp_path / "t.xlsx", [0, 2, 4]))["twice"].to_list() == [0, 2, 4]
