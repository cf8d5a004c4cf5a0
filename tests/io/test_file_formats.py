"""Workbooks, and the files of statistics programs."""

import re
import tracemalloc
import zipfile
from pathlib import Path

import pandas as pd
import pyreadstat
import pytest
import xlwt
from openpyxl import Workbook

import bayesodds as bo
from bayesodds.io.configs.schema import DataFile
from bayesodds.io.tables.arguments import load_table
from bayesodds.io.tables.options import Reading
from bayesodds.io.tables.trials import TrialsFile

pytestmark = [pytest.mark.quick, pytest.mark.usefixtures("in_an_empty_folder")]
# Line 1 is a title, the label of line 3 is merged over line 4, and line 5 is hidden.
SHEET = [["Trial"], ["g", "y", "x"], ["A", 1, 1.234], [None, 0, 200], ["B", 1, 2.5], ["B", None, 3]]


def xlsx(rows, *edits):
    sheet = (book := Workbook()).active
    for row in rows:
        sheet.append(row)
    sheet.merge_cells("A3:A4")
    sheet.row_dimensions[5].hidden = True
    book.save("draft")
    with zipfile.ZipFile("draft") as draft, zipfile.ZipFile("d.xlsx", "w") as edited:
        for name in draft.namelist():
            text = draft.read(name).decode()
            for old, new in edits:
                text = re.sub(old, new, text)
            edited.writestr(name, text)
    return Path("d.xlsx")


def xls(rows):
    sheet = (book := xlwt.Workbook()).add_sheet("one", cell_overwrite_ok=True)
    sheet.merge(2, 3, 0, 0)
    for line, row in enumerate(rows):
        for place, value in enumerate(row):
            if value == "#REF!":
                sheet.row(line).set_cell_error(place, 0x17)
            elif value is not None:
                sheet.write(line, place, value)
    sheet.row(4).hidden = True
    book.save("d.xls")
    return Path("d.xls")


def ods(rows):
    def cell(value, first):
        span = ' t:number-rows-spanned="2"' * first
        if value is None:
            return "<t:table-cell/>"
        kind = "string" if isinstance(value, str) else f'float" o:value="{value}'
        return f'<t:table-cell o:value-type="{kind}"{span}><x:p>{value}</x:p></t:table-cell>'

    lines = [
        "<t:table-row" + ' t:visibility="filter"' * (line == 5) + ">"
        + "".join(cell(value, (line, place) == (3, 0)) for place, value in enumerate(row))
        + '<t:table-cell t:number-columns-repeated="1000"/></t:table-row>'
        for line, row in enumerate(rows, 1)
    ]  # fmt: skip
    rest = '<t:table-row t:number-rows-repeated="1000000"><t:table-cell/></t:table-row>'
    spaces = " ".join(
        f'xmlns:{prefix}="urn:oasis:names:tc:opendocument:xmlns:{name}:1.0"'
        for prefix, name in {"o": "office", "t": "table", "x": "text"}.items()
    )
    with zipfile.ZipFile("d.ods", "w") as archive:
        table = f'<t:table t:name="one">{"".join(lines)}{rest}</t:table>'
        archive.writestr(
            "content.xml", f"<o:document-content {spaces}>{table}</o:document-content>"
        )
    return Path("d.ods")


def read(path, success=None, **options):
    return TrialsFile(Path(path), "y", None, "g", success, Reading(**options)).read()


@pytest.mark.parametrize("save", [xlsx, xls, ods])
def test_a_sheet_is_read_as_it_is_shown(save):
    found = read(path := save(SHEET))
    assert (found.successes.tolist(), found.group.tolist(), found.missing) == (
        [1, 0, 1],
        [0, 0, 1],
        1,
    )
    assert "1 of the rows that count are hidden" in found.summary
    source = DataFile(path=path.name, columns={"x": 3}, decimal=",")
    assert load_table(Path(), source).arrays["x"].tolist() == [1.234, 200, 2.5, 3]
    with pytest.raises(bo.InputError, match=r"line 7.*#REF!"):
        read(save([*SHEET, ["B", "#REF!"]]))
    path.write_bytes(path.read_bytes()[:300])
    with pytest.raises(bo.InputError, match="damaged"):
        read(path)


def test_a_formula_counts_only_if_it_was_calculated():
    rows, zero = [*SHEET, ["B", "=1-1"]], (r"</f><v ?/>|</f><v></v>", "</f><v>0</v>")
    for edits in ([], [zero]):
        with pytest.raises(bo.InputError, match="line 7 has a formula with no saved value"):
            read(xlsx(rows, *edits))
    assert read(xlsx(rows, zero, ('fullCalcOnLoad="1"', ""))).successes.tolist() == [1, 0, 1, 0]
    assert read(xlsx([*SHEET, ["B", 0, "=1-1"]])).successes.tolist() == [1, 0, 1, 0]


def peak_bytes(path):
    tracemalloc.start()
    try:
        read(path)
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("save", [xlsx, ods])
def test_a_far_cell_takes_no_memory(save):
    rows = [*SHEET, *[["A", 1], ["B", 0]] * 150]
    read(save(rows))  # for the imports
    assert peak_bytes(save([[*rows[0], *[None] * 16_000, "far"], *rows[1:]])) < 5e6


def test_a_row_of_text_takes_few_bytes():
    Path("d.csv").write_text("g,y\nA,1\nB,0\n")
    read("d.csv")
    Path("d.csv").write_text("g,y\n" + "A,1\nB,0\n" * 15_000)
    assert peak_bytes("d.csv") < 100 * 30_000


def test_spss_labels_and_missing_values():
    table = pd.DataFrame({"g": [1, 1, 2, 2, 9, 2], "y": [0, 1, 0, 0, 1, 8]}, dtype=float)
    labels = {"g": {1: "sham", 2: "drug", 9: "unknown"}, "y": {0: "Yes", 1: "No", 8: "refused"}}
    missing = {"g": [9], "y": [{"lo": 7, "hi": 9}]}
    pyreadstat.write_sav(table, "d.sav", variable_value_labels=labels, missing_ranges=missing)
    found = read("d.sav")
    assert (found.successes.tolist(), found.groups) == ([1, 0, 1, 1], ["drug", "sham"])
    assert (found.group.tolist(), found.missing) == ([1, 1, 0, 0], 2)
    assert read("d.sav", success="1").successes.tolist() == [0, 1, 0, 0]


def test_stata_labels_and_missing_values():
    table = pd.DataFrame({"g": [*"AABB"], "y": [1, 0, "a", 1]})
    labels = {"y": {0: "died", 1: "lived"}}
    pyreadstat.write_dta(
        table, "d.dta", variable_value_labels=labels, missing_user_values={"y": ["a"]}
    )
    assert "2 successes ('lived') in 3 trials; 1 rows dropped" in read("d.dta").summary
    assert read("d.dta", success="died").successes.tolist() == [0, 1, 0]


def test_parquet():
    table = pd.DataFrame({"g": pd.Categorical([*"AABB"]), "y": [True, False, None, True]})
    table.to_parquet("d.parquet")
    found = read("d.parquet")
    assert (found.successes.tolist(), found.group.tolist(), found.missing) == (
        [1, 0, 1],
        [0, 0, 1],
        1,
    )
    assert TrialsFile(Path("d.parquet"), "2").read().successes.tolist() == [1, 0, 1]


def test_the_content_tells_the_format():
    Path("d.xls").write_text("g\ty\nA\t1\nB\t0\n")
    assert read("d.xls").groups == ["A", "B"]
    Path("d.csv").write_text("g,y\nA,1\nB,0\n", encoding="utf-16-le")
    with pytest.raises(bo.InputError, match="--encoding"):
        read("d.csv")
    assert read("d.csv", encoding="utf-16-le").groups == ["A", "B"]
