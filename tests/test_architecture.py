"""Imports point one way, and the engine knows nothing of NumPyro."""

import ast
import subprocess
import sys
from pathlib import Path

import pytest

import bayesodds

pytestmark = pytest.mark.quick
SOURCE = Path(bayesodds.__file__).parent
# Each may import only those before it.
LAYERS = [
    *("errors", "options", "internals", "whole_files", "numerics", "targets", "frontends"),
    "families",
    *("inference", "estimators", "comparison", "sensitivity", "standard", "planning"),
    *("io", "report", "cli"),
]
ENGINE = ("numerics", "targets", "inference")


def imports(path):
    """Yield every module that the file imports, at its top or within a function."""
    for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield from (f"{node.module}.{alias.name}" for alias in node.names)


def files_of(layer):
    return [*SOURCE.glob(f"{layer}.py"), *SOURCE.glob(f"{layer}/**/*.py")]


def test_every_package_is_a_layer():
    assert {p.stem for p in SOURCE.iterdir() if files_of(p.stem)} - {"__init__", "__main__"} == {
        *LAYERS
    }


@pytest.mark.parametrize("layer", LAYERS)
def test_imports_point_one_way(layer):
    barred = [f"bayesodds.{later}." for later in LAYERS[LAYERS.index(layer) + 1 :]]
    if layer in ENGINE:
        barred += ["bayesodds.frontends.", "bayesodds.families.", "numpyro.", "funsor."]
    found = [
        (p.name, m) for p in files_of(layer) for m in imports(p) if f"{m}.".startswith((*barred,))
    ]
    assert not found


def test_the_engine_runs_a_plain_function_without_numpyro():
    script = Path(__file__).parent / "plain_target.py"
    # Then importing NumPyro fails, as if it were not installed. ArviZ tries to, on its own account.
    run = "import runpy, sys; sys.modules['numpyro'] = None; "
    run += "runpy.run_path(sys.argv[1], {}, '__main__')"
    ran = subprocess.run([sys.executable, "-c", run, script], capture_output=True, text=True)
    assert ran.stdout.split() == ["right"], ran.stdout + ran.stderr
