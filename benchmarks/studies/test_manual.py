"""The examples in the manual run as written. The worked examples have a study of their own."""

import shlex
from pathlib import Path

import pytest
from pages import PAGES, blocks
from typer.testing import CliRunner

from bayesodds.cli.app import app

SHORT = [page for page in PAGES if page not in ("README.md", "docs/examples.md")]


@pytest.mark.parametrize("page", [page for page in SHORT if blocks(page, "python")])
def test_python_examples(page, capsys, in_an_empty_folder):
    if page == "docs/pymc.md":
        pytest.importorskip("bambi")
    exec("\n".join(blocks(page, "python")), {})
    assert "evidence for" in capsys.readouterr().out


def test_the_tutorials_commands(in_an_empty_folder):
    lines = "".join(blocks("docs/tutorial.md", "sh")).splitlines()
    for line in lines:
        ran = CliRunner().invoke(app, shlex.split(line)[1:], catch_exceptions=False)
        assert ran.exit_code == 0, ran.stderr
    assert "evidence for" in ran.stdout
    assert "11.46 times as probable" in Path("runs/coin/report.html").read_text(encoding="utf-8")
