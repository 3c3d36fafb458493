"""The manual's links lead somewhere, and its examples do what it shows.

With HXALLOC_UPDATE_DOCS=1, the walk-throughs get today's output. Then check that their prose holds.
"""

import os
import re
import shlex
import subprocess
import sys
from contextlib import redirect_stderr, redirect_stdout
from difflib import SequenceMatcher
from io import StringIO
from pathlib import Path

import pytest
from mpi import compile_program, hxalloc_record, mpirun

from hxalloc._cli import main

ROOT = Path(__file__).parents[1]
FOLDERS = ("docs", "examples", "benchmarks")
PAGES = [ROOT / "README.md", *(page for name in FOLDERS for page in (ROOT / name).rglob("*.md"))]
COMMAND_AND_OUTPUT = re.compile(r"(?<=```console\n)\$ (hxalloc [^\n]*)\n(.*?)(?=```)", re.DOTALL)
PROGRESS = re.compile(r"Compiling .*|[\w ]+: \d+%(, about .* left)?")
GAP = "...\n"
FOR_USERS = ROOT / "docs" / "for-users.md"
FIGURE = re.compile(r"(under )?\d[\d.,]*(%| [mµ]?s\b)")


def prose(page):
    return re.sub(r"```.*?```", "", page.read_text(), flags=re.DOTALL)


def anchors(page):
    titles = re.findall(r"^#+ (.*)", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles}


def test_links_and_anchors_lead_somewhere():
    broken = []
    for page in PAGES:
        for file, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose(page)):
            target = page.parent / file if file else page
            if not target.exists() or (anchor and anchor not in anchors(target)):
                broken.append(f"{page.relative_to(ROOT)}: {file}#{anchor}")
    assert broken == []


def test_the_readme_leads_to_every_page():
    readme = (ROOT / "README.md").read_text()
    assert [page.name for page in ROOT.glob("docs/*.md") if f"docs/{page.name}" not in readme] == []


@pytest.mark.parametrize("page", ["for-researchers.md", "api.md"])
def test_the_python_runs(page, tmp_path):
    text = (ROOT / "docs" / page).read_text()
    code = "\n".join(re.findall(r"```python\n(.*?)```", text, re.DOTALL))
    done = subprocess.run(
        [sys.executable, "-c", code], cwd=tmp_path, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    assert done.stdout


@pytest.fixture
def terminal(tmp_path, monkeypatch):
    """Runs a command in a clone without Slurm; in this process, to load the engine only once."""
    (tmp_path / "examples").symlink_to(ROOT / "examples")
    (tmp_path / "out").mkdir(exist_ok=True)
    (tmp_path / "slurm.conf").touch()
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setenv("SLURM_CONF", str(tmp_path / "slurm.conf"))
    monkeypatch.setenv("COLUMNS", "100")

    def run(command):
        monkeypatch.setattr(sys, "argv", shlex.split(command))
        screen = StringIO()
        with redirect_stdout(screen), redirect_stderr(screen), pytest.raises(SystemExit) as stop:
            main()
        assert stop.value.code == 0, screen.getvalue()
        lines = screen.getvalue().splitlines()
        return [f"{line.rstrip()}\n" for line in lines if not PROGRESS.fullmatch(line)]

    return run


def excerpt(printed, shown):
    """The printed lines, with gaps where `shown` has them. Likeness finds each passage's ends."""

    def most_like(line, start):
        def likeness(at):
            return SequenceMatcher(None, line, printed[at]).ratio()

        return max(range(start, len(printed)), key=likeness, default=start)

    passages, end = shown.split(GAP), 0
    for number, passage in enumerate(passages):
        if lines := passage.splitlines(keepends=True):
            start = most_like(lines[0], end) if number else 0
            is_last = number == len(passages) - 1
            end = len(printed) if is_last else most_like(lines[-1], start) + 1
            passages[number] = "".join(printed[start:end])
    return GAP.join(passages)


def check_walk_through(page, output_of):
    text = page.read_text()
    today, commands = COMMAND_AND_OUTPUT.subn(
        lambda block: f"$ {block[1]}\n{output_of(block[1], block[2])}", text
    )
    assert commands == text.count("$ hxalloc") > 0
    if os.environ.get("HXALLOC_UPDATE_DOCS"):
        page.write_text(today)
    assert page.read_text() == today, "if this is meant, run again with HXALLOC_UPDATE_DOCS=1"


@pytest.mark.parametrize("name", ["for-researchers.md", "for-operators.md", "host.md"])
def test_the_walk_through_prints_what_it_shows(name, terminal):
    check_walk_through(ROOT / "docs" / name, lambda line, shown: excerpt(terminal(line), shown))


@pytest.fixture
def recording(tmp_path):
    """Where the page's own lines put it. Its `mpirun` gets the flags that keep it on this host."""
    lines = r"mpicc (\S+) -o (\S+) (\S+)\nhxalloc record --out (\S+) -- mpirun -n (\d+) \2\n"
    flag, _, source, out, ranks = re.search(lines, FOR_USERS.read_text()).groups()
    program = compile_program((ROOT / source).read_text(), tmp_path, flags=[flag])
    done = hxalloc_record(tmp_path / out, *mpirun("openmpi", ranks), program)
    assert "holds 400 units of heat" in done.stdout
    return out


def test_the_walk_through_for_users_reaches_its_answers(recording, terminal):
    def words(text):
        return FIGURE.sub("#", " ".join(text.removesuffix(GAP).split()))

    def output_of(line, shown):
        today = excerpt(printed := terminal(line), shown)
        if recording not in line:
            return today
        opening = "".join(printed).partition("\n\n")[0]  # whose figures rest on recorded times
        return shown if words(opening) == words(shown) else f"{opening}\n{GAP}"

    check_walk_through(FOR_USERS, output_of)
