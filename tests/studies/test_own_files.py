"""Users' files and text in a study, and what its stored runs rest on."""

import csv
import shutil
import sys
from pathlib import Path

import pytest

import hxalloc
from hxalloc._runs import identity

pytestmark = pytest.mark.usefixtures("without_report")

PICK = "def pick(machine, free, size, rng):\n    {}return {}(free, size)"


@pytest.mark.parametrize(
    "source",
    [
        "from helper import choose\n" + PICK.format("", "choose"),
        PICK.format("import helper; ", "helper.choose"),
        "import kit.part\n" + PICK.format("", "kit.part.choose"),
        "from kit import relative\n" + PICK.format("", "relative.choose"),
        "import importlib.util\nkit = importlib.import_module('kit.part')\nimportlib.util\n"
        + PICK.format("", "kit.choose"),
        "import importlib\n" + PICK.format("", "importlib.import_module('kit.part').choose"),
    ],
)
def test_each_file_gets_the_helpers_beside_it(source, scenario, tmp_path, monkeypatch):
    for folder, step in (("a", 1), ("b", 4)):
        (tmp_path / folder / "kit").mkdir(parents=True)
        for name, text in {
            "s.py": source,
            "helper.py": f"def choose(free, n): return free[::{step}][:n]",
            "kit/part.py": "from helper import choose",
            "kit/relative.py": "from .part import choose",
        }.items():
            (tmp_path / folder / name).write_text(text)
    monkeypatch.setattr("sys.path", [str(tmp_path / "a"), *sys.path])
    scenario["jobs"][0]["workload"] = {"kind": "all-to-all"}
    twins = [f"{tmp_path}/{folder}/s.py:pick" for folder in "ab"]
    table = hxalloc.study(scenario, vary={"strategy": twins})
    assert list(table.cycles) == [418, 260]
    assert list(table.strategy) == ["a/s.py:pick", "b/s.py:pick"]

    shutil.copytree(tmp_path / "b", tmp_path / "moved")
    moved = hxalloc.study(scenario, vary={"strategy": [f"{tmp_path}/moved/s.py:pick"]})
    assert moved.run[0] == table.run[1] != table.run[0]


LOADS_WHILE_IT_RUNS = {
    "importlib.import_module('helper')": True,
    "fetch(NAME)": True,
    "__import__('helper')": True,
    "fetch(NAME.lower())": False,
    "types.SimpleNamespace(**runpy.run_path(PATH))": False,
    "machinery.SourceFileLoader('mine', PATH).load_module()": False,
}


@pytest.mark.filterwarnings("ignore:.*load_module")
@pytest.mark.parametrize(("load", "is_followed"), LOADS_WHILE_IT_RUNS.items())
def test_an_edit_to_a_helper_that_is_loaded_late_is_seen(load, is_followed, scenario, tmp_path):
    (tmp_path / "s.py").write_text(
        "import importlib, runpy, types\nfrom importlib import machinery, import_module as fetch\n"
        f"NAME, PATH = 'helper', {str(tmp_path / 'helper.py')!r}\n"
        + PICK.format("", f"{load}.choose")
    )
    scenario["jobs"][0] |= {"strategy": f"{tmp_path}/s.py:pick", "workload": {"kind": "all-to-all"}}
    rows = []
    for step in ("1", "1", "+4"):
        (tmp_path / "helper.py").write_text(f"def choose(free, n): return free[::{step}][:n]")
        for name in [name for name in sys.modules if name.endswith(".helper")]:
            del sys.modules[name]  # as in a new process
        rows += hxalloc.study(scenario, out=tmp_path / "out").itertuples()
    assert [row.cycles for row in rows] == [418, 418, 260]
    assert (rows[0].run == rows[1].run) == is_followed


@pytest.mark.parametrize("name", ["a\r=1+1", "a\n=1+1", "a\t=1", "a;=1", "a\u2028b", 'a",=1'])
def test_a_name_stays_in_one_quoted_cell(name, scenario, tmp_path):
    hxalloc.study(scenario, vary={"jobs[0].name": ["ok", name]}, out=tmp_path)
    with (tmp_path / "results.csv").open(newline="", encoding="utf-8") as file:
        assert [row[0] for row in csv.reader(file)] == ["jobs[0].name", "ok", name]
    assert b'\n"a' in (tmp_path / "results.csv").read_bytes()


def test_runs_are_keyed_on_the_code_that_makes_results(scenario, tmp_path, monkeypatch):
    keys = []
    for copy, edited in enumerate(("", "_cli/study.py", "_models/packet/engine/loop.py")):
        package = tmp_path / str(copy)
        shutil.copytree(
            Path(hxalloc.__file__).parent, package, ignore=shutil.ignore_patterns("__pycache__")
        )
        if edited:
            (package / edited).write_text("changed = True")
        monkeypatch.setattr(identity, "_PACKAGE", package)
        keys.append(hxalloc.study(scenario).run[0])
    assert keys[0] == keys[1] != keys[2]


@pytest.mark.parametrize("key", ["seeds", "vcs"])
def test_an_error_names_the_key_as_it_was_written(key, scenario):
    with pytest.raises(hxalloc.InputError, match=rf"^vary\.{key}: 1 appears twice"):
        hxalloc.study(scenario, vary={key: [1, 1]})


def test_a_load_goes_to_standard_patterns_and_to_a_users_own(scenario):
    def next_rank(pattern, rng):
        pattern.send(range(16), [*range(1, 16), 0], 1)

    scenario["window"] = {"warmup": 200, "measure": 8000}
    vary = {"workload": ["tornado", "hotspot", next_rank], "load": [0.1, 0.2]}
    table = hxalloc.study(scenario, vary=vary)
    assert list(table.job_accepted_load) == pytest.approx([0.1, 0.2] * 3, rel=0.08)
    assert (table.job_packet_latency > table.job_network_latency).all()


def test_the_users_own_names_may_differ_in_case_or_hyphens_alone(scenario, tmp_path):
    assert list(hxalloc.study(scenario, vary={"name": ["a_b", "A-b"]}).name) == ["a_b", "A-b"]
    for name, size in (("a_b.csv", 2048), ("a-b.csv", 4096)):
        (tmp_path / name).write_text(f"source,destination,bytes\n0,15,{size}\n")
    files = [f"{tmp_path}/a_b.csv", f"{tmp_path}/a-b.csv"]
    assert list(hxalloc.study(scenario, vary={"workload": files}).packets) == [1, 2]
