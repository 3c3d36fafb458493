"""Every shipped example runs, from another folder."""

import json
import re
import shutil
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
EXAMPLES = ROOT / "examples"
# What each script sets out to show.
SHOWS = {
    "custom_mapping.py": r"linear +128 MiB.*\nblocks +96 MiB.*\noptimized +96 MiB",
    "custom_pattern.py": r"row +5,\d{3} cycles.*\ndiagonal +[45],\d{3} cycles",
    "custom_strategy.py": r"row +0.375\ndiagonal +1.333\nspaced_diagonals +1.667",
    "replay_a_log.py": r"(?s)150 of 150 records replayed.*by job size:\nnodes\n1 +1\.0+\n",
    "sweep_from_python.py": r"\nevery_other_switch +1\d{3}\.0 +2\d{3}\.0\nrow ",
    "ugal.py": r"dor +0\.[78]\d +0\.1[23]\nvaliant .*\nugal +0\.[78]\d +0\.[2-5]\d",
}


def name(path):
    return path.name


@pytest.mark.parametrize("script", sorted(EXAMPLES.glob("*.py")), ids=name)
def test_script(script, tmp_path):
    done = subprocess.run([sys.executable, script], cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert re.search(SHOWS[script.name], done.stdout), done.stdout


@pytest.mark.parametrize("path", sorted(EXAMPLES.glob("*.toml")), ids=name)
def test_file(path, cli, tmp_path):
    document = tomllib.loads(path.read_text())
    if "vary" in document:
        # The ends of a long axis show that it runs; the points between only take time.
        vary = {**document["vary"], "seeds": [1]}
        vary = {key: v[:: len(v) - 1] if len(v) > 3 else v for key, v in vary.items()}
        vary["seeds"] = 1
        shutil.copytree(EXAMPLES, tmp_path, dirs_exist_ok=True)  # it may name a machine file
        (tmp_path / "ends.json").write_text(json.dumps(document | {"vary": vary}))
        assert cli("study", "ends.json", "--out", "out", cwd=tmp_path).returncode == 0
        assert (tmp_path / "out" / "results.csv").read_text().count("\n") > 2
    elif "jobs" in document:
        for command in ("analyze", "simulate"):
            assert json.loads(cli(command, path, "--json", cwd=tmp_path).stdout)["jobs"]
    else:
        assert len(json.loads(cli("place", path, "--nodes", 4, "--json").stdout)["hosts"]) == 4
