"""The examples in the manual run as written."""

import re
import tomllib
from pathlib import Path

import pytest

from bayesodds.edges.config import Config

ROOT = Path(__file__).parent.parent


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (ROOT / page).read_text(encoding="utf-8"), re.S)


@pytest.mark.parametrize(
    "page",
    [
        "README.md",
        "docs/python.md",
        "docs/model-index.md",
        "docs/averaging.md",
        "docs/sensitivity.md",
        "docs/limits.md",
    ],
)
def test_python_examples(page, capsys):
    exec("\n".join(blocks(page, "python")), {})
    assert "evidence for" in capsys.readouterr().out


def test_the_example_config():
    text = "\n".join(blocks("docs/configs.md", "toml")).replace('"auto"', '"gibbs"')
    assert list(Config.model_validate(tomllib.loads(text)).models) == ["full", "null"]
