"""Data files as people save them."""

import numpy as np
import pytest

import bayesodds as bo
from bayesodds.edges.config import DataFile
from bayesodds.edges.tables import load_table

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


def test_another_encoding_is_asked_for_and_then_read(tmp_path):
    with pytest.raises(bo.InputError, match="set encoding"):
        load(tmp_path, CLEAN, saved_as="utf-16")
    assert load(tmp_path, CLEAN, saved_as="utf-16", encoding="utf-16").arrays["y"].tolist() == [
        1,
        0,
        1,
    ]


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
        ("y,dose,dose\n1,2,3\n", "two columns"),
        ("y,dose\n", "no row"),
        ("", "no column"),
    ],
)
def test_doubtful_files_are_refused(tmp_path, text, message):
    with pytest.raises(bo.InputError, match=message):
        load(tmp_path, text)
