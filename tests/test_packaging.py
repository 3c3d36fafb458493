"""Installed outside the checkout, the command compiles its engine once and runs."""

import ast
import inspect
import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

import hxalloc

ROOT = Path(__file__).parents[1]


def pip(command, *arguments):
    offline = ["--quiet", "--no-deps", "--no-build-isolation", "--no-index"]
    subprocess.run([sys.executable, "-m", "pip", command, *offline, *arguments], check=True)


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_compare_runs_when_installed(source, tmp_path):
    if source == "wheel":
        pip("wheel", "--wheel-dir", tmp_path, ROOT)
        (requirement,) = tmp_path.glob("*.whl")
    elif (ROOT / ".git").exists():
        requirement = f"git+{ROOT.as_uri()}"
    else:
        pytest.skip("this copy is not a git checkout")
    site = tmp_path / "site"
    pip("install", "--target", site, requirement)

    if source == "git":  # the same files as in the wheel, which spares a compilation
        assert (site / "hxalloc" / "_reports" / "templates" / "page.html").exists()
        command, environment = (
            [sys.executable, "-m", "hxalloc", "topology", "4x4"],
            {"PYTHONPATH": str(site)},
        )
        subprocess.run(command, cwd=tmp_path, env=os.environ | environment, check=True)
        return

    def compare():
        flags = [
            "--topology",
            "4x4",
            "--ranks",
            "16",
            "--seeds",
            "2",
            "--json",
            "--report",
            "page.html",
        ]
        environment = {**os.environ, "PYTHONPATH": str(site)}
        environment.pop("NUMBA_CACHE_DIR", None)
        command = [sys.executable, "-m", "hxalloc", "compare", *flags]
        return subprocess.run(
            command, cwd=tmp_path, env=environment, capture_output=True, text=True
        )

    first, second = compare(), compare()
    assert "Compiling" in first.stderr
    assert "Compiling" not in second.stderr
    assert json.loads(first.stdout) == json.loads(second.stdout)
    assert list(site.rglob("*.nbi"))
    assert "diagonal" in (tmp_path / "page.html").read_text()


@pytest.mark.parametrize("name", hxalloc.__all__)
def test_every_public_name_is_documented(name):
    # Not `__doc__`, which a dataclass fills in with its signature.
    (definition,) = ast.parse(inspect.getsource(getattr(hxalloc, name))).body
    assert ast.get_docstring(definition)
    assert f"`{name}" in (ROOT / "docs" / "api.md").read_text()
