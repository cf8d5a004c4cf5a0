"""The README's examples run as written, and the manual's links lead somewhere."""

import re
import tomllib

import pytest
from pages import PAGES, ROOT, blocks

from bayesodds.io.configs.schema import Config


def test_the_readmes_examples(capsys, in_an_empty_folder):
    """The studies run those of the other pages."""
    exec("\n".join(blocks("README.md", "python")), {})
    assert "evidence for" in capsys.readouterr().out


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
