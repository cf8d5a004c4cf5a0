"""Data files as people save them."""

import numpy as np
import pytest
from openpyxl import Workbook

import bayesodds as bo
from bayesodds.io.configs.schema import DataFile, PredictEntry
from bayesodds.io.tables.arguments import load_new_table, load_table

CLEAN = "y,dose,note\n1,0.5,a\n0,-2.25,b\n1,3,c\n"


def load(folder, text, columns=None, saved_as="utf-8", **options):
    (folder / "t.csv").write_bytes(text.encode(saved_as))
    return load_table(
        folder, DataFile(path="t.csv", columns=columns or {"y": "y", "x": ["dose"]}, **options)
    )


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        CLEAN.upper(),
        "\ufeff" + CLEAN,
        CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        CLEAN.replace(",", "\t"),
        CLEAN.replace(",", " , "),
        CLEAN.replace(",", ";").replace(".", ","),
        CLEAN.replace("\n", ",\n"),
        CLEAN.replace("b\n", "b\n\n,,\n"),
        "Trial 3,,\n\n" + CLEAN,
        '"","y","dose"\n"1",TRUE,"0,5"\n"2",FALSE,"-2,25"\n"3",TRUE,3e0',
        '"y"\t"dose"\n"1"\t1\t0.5\n"2"\t0\t-2.25\n"3"\t1\t3\n',
        '"y" "dose" "note"\n"a b" 1 0.5 "\\"x"\n"c" 0 -2.25 ""\n"d" 1 3 "y z"\n',
        "  y   dose\n  1   0.5 \n  0  -2.25\n  1   3\n",
        CLEAN.replace("b\n", "b\n\ufeffy,dose,note\n"),
        CLEAN.replace(",b", ',"two\nlines"'),
        CLEAN + "NA,1,d\n1,,e\n",
    ],
)
def test_the_same_table_saved_in_other_ways(tmp_path, text):
    loaded = load(tmp_path, text)
    assert loaded.arrays["y"].tolist() == [1, 0, 1]
    assert loaded.arrays["y"].dtype == np.int64
    assert loaded.arrays["x"].tolist() == [[0.5], [-2.25], [3.0]]
    assert ("dropped 2" in loaded.summary) == ("NA" in text)


def test_one_column_of_decimal_commas(tmp_path):
    assert load(tmp_path, "y\n0,5\n2,25\n", {"y": "y"}).arrays["y"].tolist() == [0.5, 2.25]


@pytest.mark.parametrize("saved_as", ["utf-8", "utf-16", "cp1252"])
def test_usual_encodings(tmp_path, saved_as):
    loaded = load(tmp_path, "Größe\r\n1\r\n0\r\n", {"y": "größe"}, saved_as)
    assert loaded.arrays["y"].tolist() == [1, 0]


def test_another_encoding_is_read_when_named(tmp_path):
    loaded = load(tmp_path, "доза\n2\n", {"y": "доза"}, "cp1251", encoding="cp1251")
    assert loaded.arrays["y"].tolist() == [2]


def test_labels_and_groups(tmp_path):
    text = "ward,result,coin\nblue,cured,H\nA,died,T\nBlue ,Cured,heads\n"
    columns, options = {"g": "ward", "y": "result", "c": "coin"}, {"success": {"y": "cured"}}
    loaded = load(tmp_path, text, columns, groups=["g"], **options)
    assert {name: a.tolist() for name, a in loaded.arrays.items()} == {
        name: [1, 0, 1] for name in "gyc"
    }
    assert "g has 2 groups: 0 = A, 1 = blue. y has 2 successes in 3." in loaded.summary

    source = DataFile(path="t.csv", columns=columns, groups=["g"], **options)
    new = PredictEntry(path="new.csv", unknown=["y", "c"])
    (tmp_path / "new.csv").write_text("ward\nBLUE\n")
    assert load_new_table(tmp_path, source, loaded, new)["g"].tolist() == [1]
    (tmp_path / "new.csv").write_text("ward\nC\n")
    with pytest.raises(bo.InputError, match=r"line 2.*not one of the fitted groups"):
        load_new_table(tmp_path, source, loaded, new)


def test_a_stray_stop_or_wide_letters_make_no_new_group(tmp_path):
    text = "team\nred\nRed.\n\uff52\uff45\uff44\nblue\n"
    assert load(tmp_path, text, {"g": "team"}, groups=["g"]).arrays["g"].tolist() == [1, 1, 1, 0]


def test_columns_by_position(tmp_path):
    for text in (CLEAN, CLEAN.partition("\n")[2], "Trial 3\n\n" + CLEAN):
        assert load(tmp_path, text, {"x": 2}).arrays["x"].tolist() == [0.5, -2.25, 3.0]
    with pytest.raises(bo.InputError, match="two columns or be a decimal mark"):
        load(tmp_path, "0,5\n2,25\n", {"x": 1})


def test_a_last_row_that_only_sounds_like_a_total(tmp_path):
    text = "film,y,dose\nUp,1,2\nJaws,0,3\nMean Girls,1,4\n"
    assert load(tmp_path, text).arrays["y"].tolist() == [1, 0, 1]


def test_groups_that_only_sound_like_totals(tmp_path):
    text = "knee,y,dose\npartial,1,2\npartial,2,3\ntotal,3,5\ntotal,1,4\ncombined,2,2\n"
    assert load(tmp_path, text).arrays["y"].tolist() == [1, 2, 3, 1, 2]


def test_merged_and_hidden_rows(tmp_path):
    sheet = (book := Workbook()).active
    for row in (["arm", "y", "dose"], ["A", 1, 5], [None, 0], ["B", 1, 7], [None, 1, 8]):
        sheet.append(row)
    for span in ("A2:A3", "A4:A5", "C2:C3"):
        sheet.merge_cells(span)
    sheet.row_dimensions[5].hidden = True
    book.save(tmp_path / "t.xlsx")
    source = DataFile(path="t.xlsx", columns={"arm": "arm", "y": "y"}, groups=["arm"])
    loaded = load_table(tmp_path, source)
    assert loaded.arrays["arm"].tolist() == [0, 0, 1, 1]
    assert "1 of the rows that count are hidden" in loaded.summary
    with pytest.raises(bo.InputError, match="line 3 shares a merged number"):
        load_table(tmp_path, DataFile(path="t.xlsx", columns={"x": "dose"}))


@pytest.mark.parametrize("first", ["#REF!", "#DIV/0!", "3?", "?"])
def test_a_faulty_first_value_is_no_header(tmp_path, first):
    with pytest.raises(bo.InputError, match=r"line 1.*is not a number"):
        load(tmp_path, f"{first}\n1.5\n2\n", {"x": 1})


def test_standardise(tmp_path):
    loaded = load(tmp_path, "y,dose\n1,10\n0,20\n1,30\n", standardise=["x"])
    assert loaded.arrays["x"].tolist() == [[-1], [0], [1]]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (CLEAN.replace("dose", "dosis"), "no column 'dose'. Did you mean 'dosis'"),
        (CLEAN + "1,2,d,e\n", "line 5 has 4 fields"),
        (CLEAN + "1\n", "line 5 has 1 fields"),
        (CLEAN + "1,high,d\n", "line 5, column 'dose': 'high' is not a number"),
        (CLEAN + '1,"2,5",d\n', "line 5.*also has points"),
        (CLEAN.replace(",b", ',"b'), "end of data"),
        ('y,dose\n1,"1,250"\n0,900\n', "line 2.*decimal or thousands"),
        ("y;dose\n1;1.250\n0;900\n", "line 2.*decimal or thousands"),
        ("id,y,dose\na,1,2\nb,0,3\nTotal,1,5\n", "line 4 is the sum"),
        ("id,y,dose\na,1,2\nb,0,3\nTotal doses,1,5\n", "line 4 is the sum"),
        ("id,y,dose\na,1,2\nb,0,3\nMean dose,0.5,2.5\n", "line 4 is the sum"),
        ("id,y,dose\na,1,2\nb,1,3\nc,0,1\n,2,6\n", "line 5 is the sum"),
        ("id,y,dose\na,1,2\nb,2,3\nOverall,3,5\n", "line 4 is the sum"),
        ("n,id,y,dose\n1,a,1,2\n2,b,2,3\n3,All,3,5\n", "line 4 is the sum"),
        ("id,y,dose\na,1,2\nb,2,3\nGesamtergebnis,3,5\n", "line 4 is the sum"),
        ("id,y,dose\na,0,2\nb,2,3\nAll,2,5\n", "line 4 is the sum"),
        (",,,id,y,dose\n,,,a,1,2\n,,,b,0,3\n,,,Total,1,5\n", "line 4 is the sum"),
        (
            "\ufeffid,y,dose\na,1,\N{MINUS SIGN}2\nb,0,7\nTotal doses,1,5\n",
            "line 4 is the sum",
        ),
        ("id,y,dose\nTotal,3,5\na,1,2\nb,2,3\n", "line 2 is the sum"),
        ("id,y,dose\nA,1,2\nA Total,1,2\nB,2,3\n", "line 3 is the sum"),
        ("id,y,dose\n" + "a,1,2\nb,2,3\nSubtotal,3,5\n" * 2, "line 4,7 is the sum"),
        ("id,y,dose\na,1,2\nb,2,3\nc,4,9\n合計,7,14\n", "line 5 is the sum"),
        ("y,dose,dose\n1,2,3\n", "two columns"),
        ("y,dose\n", "no row"),
        ("", "no column"),
    ],
)
def test_doubtful_files_are_refused(tmp_path, text, message):
    with pytest.raises(bo.InputError, match=message):
        load(tmp_path, text)
