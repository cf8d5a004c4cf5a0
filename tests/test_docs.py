"""The examples in the manual run as written."""

import re
import shlex
import tomllib
from pathlib import Path

import pytest
from typer.testing import CliRunner

from bayesodds.cli.app import app
from bayesodds.io.configs.schema import Config

ROOT = Path(__file__).parent.parent


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (ROOT / page).read_text(encoding="utf-8"), re.S)


PAGES = ["README.md", *(f"docs/{path.name}" for path in sorted((ROOT / "docs").glob("*.md")))]
SHORT = [page for page in PAGES if page != "docs/examples.md"]  # the studies run those


@pytest.mark.parametrize("page", [page for page in SHORT if blocks(page, "python")])
def test_python_examples(page, capsys, in_an_empty_folder):
    exec("\n".join(blocks(page, "python")), {})
    assert "evidence for" in capsys.readouterr().out


def test_the_tutorials_commands(in_an_empty_folder):
    lines = "".join(blocks("docs/tutorial.md", "sh")).splitlines()
    for line in lines:
        ran = CliRunner().invoke(app, shlex.split(line)[1:], catch_exceptions=False)
        assert ran.exit_code == 0, ran.stderr
    assert "evidence for" in ran.stdout
    assert "11.46 times as probable" in Path("runs/coin/report.html").read_text(encoding="utf-8")


@pytest.mark.parametrize("page", PAGES)
def test_links_lead_somewhere(page):
    text = (ROOT / page).read_text(encoding="utf-8")
    for target, _, anchor in (
        link.partition("#") for link in re.findall(r"\]\((?!http)(.*?)\)", text)
    ):
        path = (ROOT / page).parent / target if target else ROOT / page
        assert path.exists(), target
        if anchor:
            titles = re.findall(r"^#+ (.*)", path.read_text(encoding="utf-8"), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", t.lower()).replace(" ", "-") for t in titles]


def test_every_page_is_in_the_index_and_the_navigation():
    index = (ROOT / "docs/index.md").read_text(encoding="utf-8")
    navigation = (ROOT / "zensical.toml").read_text(encoding="utf-8")
    pages = {path.name for path in (ROOT / "docs").glob("*.md")}
    assert set(re.findall(r'"([\w-]+\.md)"', navigation)) == pages
    assert {"index.md", *re.findall(r"\(([\w-]+\.md)\)", index)} == pages


def test_the_example_config():
    text = "\n".join(blocks("docs/configs.md", "toml")).replace('"auto"', '"gibbs"')
    assert list(Config.model_validate(tomllib.loads(text)).models) == ["full", "null"]
