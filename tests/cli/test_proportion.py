"""`bayesodds proportion`, on files as people save them."""

import json
import shlex
from pathlib import Path

import mpmath
import numpy as np
import pytest
from helpers import stored
from hypothesis import given
from hypothesis import strategies as st
from openpyxl import Workbook
from scipy import stats
from scipy.special import betaln
from typer.testing import CliRunner

import bayesodds as bo
from bayesodds.cli.app import app
from bayesodds.families import BetaBernoulli, PointBernoulli
from bayesodds.io.tables.trials import Trials, TrialsFile
from bayesodds.numerics import beta_order
from bayesodds.report.proportion import Proportion

pytestmark = pytest.mark.usefixtures("in_an_empty_folder")
FLIPS = [1, 1, 0, 1, 0, 1, 1, 0, 1]
LOG_BF = betaln(7, 4) + 9 * np.log(2)


def run(*options, text=None):
    if text is not None:
        Path("d.csv").write_bytes(text.encode())
        options = ("d.csv", *options)
    return CliRunner().invoke(app, ["proportion", *options], catch_exceptions=False)


def answer(*options, text=None):
    result = run(*options, "--json", text=text)
    assert result.exit_code == 0, result.stderr
    return json.loads(result.stdout)


def column(one, zero, header="flip\n"):
    return header + "".join(f"{one if flip else zero}\n" for flip in FLIPS)


@pytest.mark.parametrize(
    ("text", "options"),
    [
        (column(1, 0), ["--column", "flip"]),
        (column(1, 0, ""), []),
        (column(1, 0, ""), ["--column", "1"]),
        (column(1, 0, "y\n"), []),
        (column(1, 0, "heads\n"), []),
        (column('"1"', '"0"'), []),
        (column("1.0", "0.0"), []),
        (column("1,0", "0,0"), ["--column", "flip"]),
        (column("H", "T", ""), []),
        (column("heads", "Tails", "Coin tosses\n\nflip\n"), []),
        (column("T", "F"), []),
        (column("Yes", "no"), []),
        (column("TRUE", "FALSE", ""), []),
        (column("cured", "died"), ["--success", "Cured"]),
        (column("cured", "died", ""), ["--success", "cured"]),
        (column(0, 1), ["--success", "0"]),
        (column(2, 1), ["--success", "2"]),
        (column("0,5;H", "1,5;T", "Title;\ndose;flip\n"), ["--column", "2"]),
        ("hits,n\n2,4\n4,5\n", ["--column", "hits", "--trials", "n"]),
        ("2,4\n4,5\n", ["--column", "1", "--trials", "2"]),
    ],
)
def test_six_of_nine_in_many_forms(text, options):
    found = answer(*options, text=text)
    assert (found["successes"], found["trials"], found["missing"]) == (6, 9, 0)
    assert found["log_bf"] == pytest.approx(LOG_BF, abs=1e-9)


@given(
    st.lists(st.booleans(), min_size=2, max_size=30).filter(any),
    st.sampled_from([("1", "0"), ("H", "T"), ("yes", "NO"), ("True", "False")]),
    st.sampled_from(["", "outcome", "Results of 2026\n\noutcome"]),
    st.sampled_from(["\n", "\r\n", "\r"]),
    st.sampled_from(["utf-8", "utf-8-sig", "utf-16"]),
)
def test_no_row_is_lost_or_gained(tmp_path_factory, flips, labels, header, newline, encoding):
    path = tmp_path_factory.getbasetemp() / "flips.csv"
    lines = [*header.split("\n"), *(labels[not flip] for flip in flips)]
    path.write_bytes(newline.join(lines).encode(encoding))
    assert TrialsFile(path).read().successes.tolist() == flips


def test_what_was_read_is_always_told():
    text = column("H", "T") + "NA\n"
    told = "Read 10 rows from d.csv, from line 2: 6 successes ('H') in 9 trials; 1 rows dropped"
    assert told in run(text=text).stdout
    assert told in run("--json", text=text).stderr


def test_a_workbook():
    book = Workbook()
    for row in (["Tosses"], [], ["id", "flip"], *([k, bool(f)] for k, f in enumerate(FLIPS))):
        book.active.append(row)
    book.save("d.xlsx")
    assert answer("d.xlsx", "--column", "flip")["log_bf"] == pytest.approx(LOG_BF)
    book.create_sheet("other").append([1, "=1-1"])
    book.save("d.xlsx")
    assert "choose a sheet: Sheet, other" in run("d.xlsx", "--column", "flip").stderr
    assert answer("d.xlsx", "--column", "2", "--sheet", "Sheet")["trials"] == 9
    assert "line 1 has a formula with no saved value" in run("d.xlsx", "--sheet", "other").stderr


def test_counts_a_prior_and_a_side():
    options = "--successes 6 --trials 9 --prior 2 3 --null 0.4 --alternative greater"
    cut = np.log(stats.beta.sf(0.4, 8, 6) / stats.beta.sf(0.4, 2, 3))
    truth = betaln(8, 6) - betaln(2, 3) + cut - 6 * np.log(0.4) - 3 * np.log(0.6)
    assert answer(*options.split())["log_bf"] == pytest.approx(truth, abs=1e-9)


def test_groups_and_the_figure():
    text = "arm,won\n" + "A,1\n" * 8 + "B,1\n" * 3 + "a,0\n" * 2 + "B,0\n" * 7 + ",1\n"
    options = "--column", "won", "--group", "arm", "--labels", "loose", "--figure", "f.svg"
    found = answer(*options, text=text)
    assert found["log_bf"] == pytest.approx(betaln(9, 3) + betaln(4, 8) - betaln(12, 10))
    assert (found["groups"]["A"], found["missing"]) == ({"successes": 8, "trials": 10}, 1)
    assert "<svg" in Path("f.svg").read_text(encoding="utf-8")
    assert "f.svg exists" in run(*options, text=text).stderr


def log_chance_above(a, b, c, d):
    """A finite sum, if a is whole."""
    with mpmath.workdps(40):
        b, c, d = map(mpmath.mpf, (b, c, d))
        terms = (mpmath.beta(c + i, b + d) / (b + i) / mpmath.beta(1 + i, b) for i in range(a))
        return float(mpmath.log(mpmath.fsum(terms) / mpmath.beta(c, d)))


@given(st.integers(1, 150), *[st.floats(-3, 6).map(lambda power: 10**power)] * 3)
def test_the_chance_of_an_order(a, b, c, d):
    found = beta_order.log_chance_above((a, b), (c, d))
    assert found == pytest.approx(log_chance_above(a, b, c, d), abs=1e-6)


@pytest.mark.parametrize(("side", "order"), [("greater", 1), ("less", -1)])
@pytest.mark.parametrize(("first", "second"), [((8, 2), (3, 7)), ((900, 100), (100, 900))])
def test_one_sided_groups(side, order, first, second):
    text = f"arm,z,n\nB,{second[0]},{sum(second)}\nA,{first[0]},{sum(first)}\n"
    found = answer(*f"--column z --trials n --group arm --alternative {side}".split(), text=text)
    shapes = (np.array([first, second])[::order] + 1).tolist()
    free = betaln(*shapes[0]) + betaln(*shapes[1]) - betaln(*np.add(first, second) + 1)
    truth = free + np.log(2) + log_chance_above(*shapes[0], *shapes[1])
    assert found["log_bf"] == pytest.approx(truth, abs=1e-7)
    assert found["alternative"] == "rate of {} > rate of {}".format(*"AB"[::order])


def test_a_run_folder():
    text = "arm,won\n" + "A,1\n" * 8 + "B,1\n" * 3 + "A,0\n" * 2 + "B,0\n" * 7
    found = answer(
        *["--column", "won", "--group", "arm", "--sequential", "--out", "out"], text=text
    )
    loaded = bo.load_run("out")
    assert loaded.comparison.bayes_factor("different rates", "one rate").log == found["log_bf"]
    assert loaded.surfaces["sequential"]["log_bf"].values[0, -1] == pytest.approx(found["log_bf"])
    draws = loaded.comparison.evidence["different rates"].draws["rate of B"]
    assert stats.kstest(draws[0], stats.beta(4, 8).cdf).pvalue > 0.001
    # The rates are Beta(9, 3) and Beta(4, 8), whose difference is symmetric to two decimals.
    assert loaded.comparison.effects()["difference"].median == pytest.approx(5 / 12, abs=0.03)
    again = shlex.split(loaded.record["command"])[2:]
    assert answer(*again, "--out", "again", "--no-figures") == found
    assert "sequential" in bo.load_run("again").surfaces
    assert "--overwrite" in run(*again, "--out", "out").stderr


def test_the_order_of_the_rows_is_told_only_on_request():
    def written(flips, *options):
        text = "flip\n" + "\n".join(map(str, flips))
        answer(
            "--out", "out", "--no-figures", "--figure", "f.svg", "--overwrite", *options, text=text
        )
        return {path.name for path in Path("out").iterdir()}, Path("f.svg").read_text("utf-8")

    names, figure = written(FLIPS, "--sequential")
    assert "sequential.csv" in names
    assert "Sequence" in figure
    names, figure = written(FLIPS)
    assert not any("sequential" in name for name in names)
    assert "Sequence" not in figure
    assert "trials so far" not in Path("out/report.html").read_text("utf-8")


def test_the_stored_command_has_every_reading_option():
    text = "g;y;n\nA;1;1.200\nA;0;3\nsee below\nB;1;4\nb;0;5\nB;-9;6\nB;?;7\n"
    options = "--column y --group g --counts n --decimal , --skip 4 --keep 2 --header 1 --quote ''"
    options += " --missing -9 --missing ? --labels loose --delimiter ';' --encoding ascii"
    found = answer(*shlex.split(options), "--out", "out", "--no-figures", text=text)
    assert (found["successes"], found["trials"], found["missing"]) == (1204, 1212, 2)
    again = shlex.split(stored("out")["command"])[2:]
    assert set(shlex.split(options)) <= set(again)
    assert answer(*again) == found


def test_the_curves():
    data = Trials(np.array(FLIPS), np.ones(9, int), np.zeros(9, int), [])
    test = Proportion(data, BetaBernoulli(1, 3), PointBernoulli(0.5))
    curve = test.sequence()
    trials, factors = curve["trials so far"].values, curve["log_bf"].values[0]
    heads = np.cumsum(FLIPS)
    truth = betaln(1 + heads, 3 + trials - heads) - betaln(1, 3) + trials * np.log(2)
    np.testing.assert_allclose(factors, truth, atol=1e-9)
    curve = test.robustness()
    sizes, factors = curve["prior concentration"].values, curve["log_bf"].values[0]
    truth = betaln(sizes / 4 + 6, sizes * 0.75 + 3) - betaln(sizes / 4, sizes * 0.75)
    np.testing.assert_allclose(factors, truth + 9 * np.log(2), atol=1e-8)


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        (column("H", "T") + "edge\n", "", "line 11, column 1: 'edge' is a third label"),
        (column(1, 0) + "2\n", "", "line 11, column 1: '2' is a third label"),
        (column(1, 0) + "H\n", "", "line 11, column 1: 'H' is a third label"),
        (column("cured", "died"), "", "holds 'cured' and 'died'. Say which"),
        (column("cured", "died"), "--success curd", "Say which"),
        (column(2, 1), "", "Say which"),
        ("flip\nT\nT\n", "", "could be tails or true"),
        ("died\ncured\ncured\n", "--success cured", "could be a name or a value"),
        ("id,flip\n1,H\n2,T\n", "", "choose a column, by name or position: id, flip"),
        ("id,flip\n1,H\n2,T,x\n", "--column flip", "line 3 has 3 fields"),
        ("z,n\n#REF!,#REF!\n1,2\n3,4\n", "--column 1 --trials 2", "line 2, column 1"),
        ("ca. 3,9\n1,2\n3,4\n", "--column 1 --trials 2", "line 1 could be a name or a value"),
        ("z,n\n5,4\n", "--column z --trials n", "line 2 has 5 hits in 4 trials"),
        ("z,n\n0.5,4\n", "--column z --trials n", "'0.5' is not a count"),
        ("z;n\n5;1.000\n", "--column z --trials n", "decimal or thousands"),
        ("g,y\na,1\na,0\n", "--column y --group g", "2 to 10,000 groups"),
        ("", "", "no rows"),
        (None, "--successes 7 --trials 5", "exceed trials"),
        (None, "--successes 1 --trials 5 --prior -1 1", "The shape a"),
        (None, "--successes 1 --trials 5 --null 1", "between 0 and 1"),
        (None, "absent.csv", "Cannot read absent.csv"),
        (None, "", "Give a FILE"),
        ("y\n1\n0\n", "--sequential", "adds a curve to --out or --figure"),
        ("y\n1\n0\n", "--decimal x", "--decimal must be a point or a comma"),
    ],
)
def test_doubt_is_refused(text, options, message):
    result = run(*options.split(), text=text)
    assert result.exit_code == 1
    assert message in result.stderr
