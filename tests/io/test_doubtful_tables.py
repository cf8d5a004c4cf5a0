"""Files that could mean two things: each gets its right value, or a refusal with the way out."""

import re
import shlex
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from typer.testing import CliRunner

import bayesodds as bo
from bayesodds.cli.app import app
from bayesodds.io.configs.schema import DataFile, PredictEntry
from bayesodds.io.tables.arguments import load_new_table, load_table
from bayesodds.io.tables.options import Reading
from bayesodds.io.tables.trials import TrialsFile

pytestmark = pytest.mark.usefixtures("in_an_empty_folder")
ROWS, UNITS = "--column y --group g", "--column z --trials n --group g"
FREQUENCIES = "g,y,k / A,Yes,12 / A,No,88 / B,Yes,16 / B,No,34"


def write(text):
    Path("d.csv").write_text(text.replace(" / ", "\n") + "\n", encoding="utf-8")


def run(text, options):
    write(text)
    words = ["proportion", "d.csv", *shlex.split(options)]
    return CliRunner().invoke(app, words, catch_exceptions=False)


def counts(text, options):
    """Return the printed table, as in "A 1/2, B 3/4"."""
    ran = run(text, options)
    assert ran.exit_code == 0, ran.stderr
    rows = re.findall(r"^(\S.*?)  +([\d,]+)  +([\d,]+)  ", ran.stdout, re.M)
    return ", ".join(f"{name} {z}/{n}" for name, z, n in rows)


def load(text, columns, **options):
    write(text)
    return load_table(Path(), DataFile(path="d.csv", columns=columns, **options))


@pytest.mark.parametrize(
    ("text", "options", "right"),
    [
        (
            "g,z,n / AB,9,10 / Ab,5,11 / aB,1,12 / ab,4,13",
            UNITS,
            "AB 9/10, Ab 5/11, aB 1/12, ab 4/13",
        ),
        (
            "g,z,n / 3',9,10 / 3,5,11 / A+,1,12 / A-,4,13",
            UNITS,
            "3 5/11, 3' 9/10, A+ 1/12, A- 4/13",
        ),
        ("g,z,n / \u03b1-helix,3,9 / coil,4,8", UNITS, "coil 4/8, \u03b1-helix 3/9"),
        ("g,z,n / Partial,41,50 / Total,33,50", UNITS, "Partial 41/50, Total 33/50"),
        ("g,z,n / A,5,10 / B,5,10", UNITS, "A 5/10, B 5/10"),
        ("g,z,n / A,1,120 / B,0,880", UNITS, "A 1/120, B 0/880"),
        ("g;z;n / A;1 200;3 000 / B;7;9", UNITS, "A 1,200/3,000, B 7/9"),
        ("g,y / A,1 / B,0 / NA,1 / A,NA", ROWS, "A 1/1, B 0/1"),
        ('"g","y" / "drug",1 / NA,0 / "sham",0', ROWS, "drug 1/1, sham 0/1"),
        ("g,y / NA,1 / EU,0 / EU,NA", f"{ROWS} --missing '' --missing y=NA", "EU 0/1, NA 1/1"),
        ("g,y / A,1 / NA,0 / B,-9.0 / B,0", f"{ROWS} --missing -9", "A 1/1, B 0/1"),
        ("id,g,y / 1,A,1 / 2,A,0 / 3,B,1 / 4,B,0", ROWS, "A 1/2, B 1/2"),
        # Each subject is in both groups, which makes every row unique.
        (
            "s,g,y,ms / a,A,1,412 / a,B,1,377 / b,A,0,590 / b,B,0,431 / c,A,1,388 / c,B,1,460",
            ROWS,
            "A 2/3, B 2/3",
        ),
        ("y / A / a / A", "--column y --success A --labels exact", "all 2/3"),
        ("y / heads / y / heads", "--column y --success y", "all 1/3"),
        (
            'StartDate,g,y / Start Date,"Which\none?",Did you? / "{""ImportId"":""a""}",'
            '"{""ImportId"":""b""}","{""ImportId"":""c""}" / 2024-01-01,A,Yes / 2024-01-02,B,No',
            ROWS,
            "A 1/1, B 0/1",
        ),
        (
            "ID,Arm,Pick / ,Response,Response / 7,A,No / 8,B,Yes / 9,B,No",
            "--column 3 --group 2",
            "A 0/1, B 1/2",
        ),
        ("id,y / 1,Response / 2,None / 3,None", "--column y --success Response", "all 1/3"),
    ],
)
def test_what_is_plain_is_read(text, options, right):
    assert counts(text, options) == right


@pytest.mark.parametrize(
    ("text", "options", "cause", "way_out", "right"),
    [
        ("g,y / AA,1 / Aa,0 / aa,1", ROWS, "line 3", "--labels exact", "AA 1/1, Aa 0/1, aa 1/1"),
        ("g,y / Aabb,1 / aabb,0", ROWS, "line 3", "--labels exact", "Aabb 1/1, aabb 0/1"),
        ("g,y / M,1 / m,0 / F,1", ROWS, "line 3", "--labels loose", "F 1/1, M 1/2"),
        ("g,y / 1.1,1 / 1.10,0", ROWS, "line 3", "--labels exact", "1.1 1/1, 1.10 0/1"),
        ("g,y / Asia,1 / NA,0", ROWS, "line 3", "--missing ''", "Asia 1/1, NA 0/1"),
        ("g,y / wt,1 / null,0 / het,1", ROWS, "line 3", "--missing null", "het 1/1, wt 1/1"),
        ("y / null / effect", "--column y --success effect", "line 2", "--missing ''", "all 1/2"),
        (
            "y / [1] / [] / [0] / [1] / [0]",
            "--column y --success [1]",
            "line 3",
            "--missing '[]'",
            "all 2/4",
        ),
        (
            "y / ok / #REF! / ok",
            "--column y --success ok",
            "line 3",
            "--missing '#REF!'",
            "all 2/2",
        ),
        ("g,y / A,1 / #WERT!,0 / B,0", ROWS, "line 3", "--missing '#WERT!'", "A 1/1, B 0/1"),
        (
            "g\tz\tn / A\t1.000\t2.500 / B\t7\t9",
            UNITS,
            "line 2",
            "--decimal ,",
            "A 1,000/2,500, B 7/9",
        ),
        (
            'g,z,n / A,"1,000","2,500" / B,7,9',
            UNITS,
            "line 2",
            "--decimal .",
            "A 1,000/2,500, B 7/9",
        ),
        ('g\ty\tt / A\t1\t"a / B\t0\tb" / B\t1\tc', ROWS, "line 2", "--quote ''", "A 1/1, B 1/2"),
        ("g,y / arm,cured / A,1 / B,0 / A,0 / B,1", ROWS, "line 2", "--skip 2", "A 1/2, B 1/2"),
        ("g,y / A,1 / B,0 / Source: us", ROWS, "line 4", "--skip 4", "A 1/1, B 0/1"),
        (
            "C,1 / A,0 / A,1 / B,1 / B,1",
            "--column 2 --group 1",
            "line 1",
            "--header 0",
            "A 1/2, B 2/2, C 1/1",
        ),
        ("g,z,n / A,3,10 / B,4,12 / Us,7,22", UNITS, "line 4", "--skip 4", "A 3/10, B 4/12"),
        ("g,z,n / A,3,10 / B,4,12 / C,7,22", UNITS, "line 4", "--keep 4", "A 3/10, B 4/12, C 7/22"),
        ("g,z,n / T,9,27 / A,3,10 / B,5,12 / ,1,5", UNITS, "line 2", "--skip 2", "A 3/10, B 5/12"),
        ("g,z,n / T,8,22 / A,3,10 / B,5,12 / ,1,5", UNITS, "line 2", "--skip 2", "A 3/10, B 5/12"),
        (
            "g,z,n / A,31,90 / All,76,210 / B,45,120",
            UNITS,
            "line 3",
            "--skip 3",
            "A 31/90, B 45/120",
        ),
        ("id,y / 1,0 / 2,1 / 3,0 / All,1", "--column y", "line 5", "--skip 5", "all 1/3"),
        (FREQUENCIES, ROWS, "occurs once", "--counts k", "A 12/100, B 16/50"),
        (FREQUENCIES, ROWS, "occurs once", "--counts 0", "A 1/2, B 1/2"),
        (
            'y,k / 1,"1,200" / 0,80',
            "--column y --decimal .",
            "occurs once",
            "--counts k",
            "all 1,200/1,280",
        ),
        (
            "s,y,k / m,1,5 / m,0,7 / f,1,5 / f,0,0",
            "--column y",
            "occurs once",
            "--counts k",
            "all 10/17",
        ),
        (
            f"{FREQUENCIES} / Both,Yes,28 / Both,No,122",
            f"{ROWS} --counts k",
            "line 6,7",
            "--skip 6,7",
            "A 12/100, B 16/50",
        ),
    ],
)
def test_a_refusal_names_the_option_that_settles_it(text, options, cause, way_out, right):
    refused = run(text, options)
    assert refused.exit_code == 1
    assert cause in refused.stderr
    assert way_out in refused.stderr
    assert counts(text, f"{options} {way_out}") == right


@pytest.mark.parametrize("text", [FREQUENCIES, FREQUENCIES.replace("Yes", "1").replace("No", "0")])
def test_row_counts_are_not_trials(text):
    assert "--counts" in run(text, f"{ROWS} --trials k").stderr


def test_columns_that_change_places_are_refused():
    assert "line 3 has the header in another order" in run("g,y / 0,1 / y,g / 0,1", ROWS).stderr


def test_every_merge_is_told():
    ran = run("g,y / sham,yes / Sham,YES / sham,no / 2,no / 2.0,no", ROWS)
    for merge in ("'Sham' counted as 'sham'", "'2.0' counted as '2'", "'YES' counted as 'yes'"):
        assert merge in ran.stdout


def test_a_config_has_the_same_options_in_its_own_spelling():
    columns = {"y": "y", "g": "g"}
    with pytest.raises(bo.InputError, match=r'give counts = "k"\. If not, give counts = 0'):
        load(FREQUENCIES, columns, groups=["g"])
    arrays = load(FREQUENCIES, columns, groups=["g"], counts=3).arrays
    assert np.bincount(arrays["g"], arrays["y"]).tolist() == [12, 16]
    assert np.bincount(arrays["g"]).tolist() == [100, 50]
    assert load(FREQUENCIES, columns | {"k": "k"}, groups=["g"]).arrays["k"].sum() == 150
    with pytest.raises(bo.InputError, match="must add up to"):
        load("y,k / 1,5000000000 / 0,7", {"y": "y"}, counts="k")

    text = "y / mg / 1.234 / -99 / x / 2.871"
    with pytest.raises(bo.InputError, match='skip = "2,5"'):
        load(text, {"y": "y"}, skip=2)
    assert load(text, {"y": "y"}, skip=[2, 5], missing=-99).arrays["y"].tolist() == [1.234, 2.871]


def test_new_data_have_their_own_lines():
    source = DataFile(path="d.csv", columns={"x": "x"}, skip="2", decimal=",")
    write("x / mg / 1,5")
    fitted = load_table(Path(), source)
    write("x / 1.200 / end")
    new = load_new_table(Path(), source, fitted, PredictEntry(path="d.csv", skip="3"))
    assert new["x"].tolist() == [1200]


def test_a_mean_among_the_last_rows_is_refused():
    rows = " / ".join(f"{k},{y}" for k, y in enumerate([4, 2, 5, 3, 1, 4, 4]))
    with pytest.raises(bo.InputError, match="line 9 is the sum or mean"):
        load(f"id,y / {rows} / M,3.29 / SD,1.38", {"y": "y"})


UNIT = st.integers(20, 500).flatmap(lambda n: st.tuples(st.integers(1, n), st.just(n)))


@given(
    st.lists(st.lists(UNIT, min_size=2, max_size=4), min_size=2, max_size=4),
    st.booleans(),
    st.booleans(),
)
def test_subtotals_are_never_counted(tmp_path_factory, blocks, grand, above):
    rows = []
    for block in blocks:
        rows += [*((True, *unit) for unit in block), (False, *np.sum(block, axis=0))]
    rows += [(False, *np.sum([row[1:] for row in rows if row[0]], axis=0))] * grand
    rows = rows[:: -1 if above else 1]
    path = tmp_path_factory.getbasetemp() / "subtotals.csv"
    path.write_text("g,z,n\n" + "".join(f"r{k},{z},{n}\n" for k, (_, z, n) in enumerate(rows)))
    with pytest.raises(bo.InputError, match="is the sum") as refusal:
        TrialsFile(path, "z", "n", "g").read()
    totals = {str(line) for line, row in enumerate(rows, 2) if not row[0]}
    assert totals <= set(re.search(r"--skip ([\d,]+)", str(refusal.value))[1].split(","))
    read = TrialsFile(path, "z", "n", reading=Reading(skip=",".join(totals), keep="all")).read()
    assert read.trials.sum() == sum(n for block in blocks for _, n in block)


def test_small_counts_are_seldom_taken_for_totals():
    rng, refused = np.random.default_rng(0), 0
    for size in rng.integers(5, 60, 100):
        trials = rng.integers(1, 7, size)
        write(
            "g,z,n / "
            + " / ".join(f"u{k},{rng.binomial(n, 0.4)},{n}" for k, n in enumerate(trials))
        )
        try:
            TrialsFile(Path("d.csv"), "z", "n", "g").read()
        except bo.InputError:
            refused += 1
    assert refused <= 1
