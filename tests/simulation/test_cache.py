"""A cache that is damaged or cannot be written costs time, and never a run or a right answer."""

import ast
import errno
from pathlib import Path
from runpy import run_path

import numba
import pytest
from numba.core import caching

import hxalloc
from hxalloc._models.compiled import cache, routings
from hxalloc._models.flow import driver
from hxalloc._models.packet import team
from hxalloc._network import grid_routings


def double(number):
    return 2 * number


@pytest.fixture(autouse=True)
def own_cache(monkeypatch, tmp_path):
    monkeypatch.setattr(numba.config, "CACHE_DIR", str(tmp_path))
    cache._report.cache_clear()


def full_disk(*_):
    raise OSError(errno.ENOSPC, "No space left on device")


def compile_double():
    return cache.compile_announced(numba.njit, double, (numba.int64,), "the simulator", 1)


def compile_a_routing():
    routings._register_toolkit()
    return routings._compile_built_in.__wrapped__(grid_routings.dor)


def compile_from_a_file(path, factor):
    """Only a constant differs, so Numba's key is the same."""
    path.write_text(f"def times(number):\n    return {factor} * number\n")
    return cache.compile_announced(numba.njit, run_path(path)["times"], (numba.int64,), "it", 1)


def test_a_cache_is_filled_once(capsys):
    assert (compile_double()(4), compile_double()(5)) == (8, 10)
    assert capsys.readouterr().err.count("Compiling the simulator, once") == 1


def test_a_full_disk(monkeypatch, capsys):
    monkeypatch.setattr(caching.IndexDataCacheFile, "_open_for_write", full_disk)
    assert compile_double()(4) == 8
    assert compile_a_routing().address
    said = capsys.readouterr().err
    assert said.count("Compiling") == said.count("No space left on device") == 1
    assert "NUMBA_CACHE_DIR" in said


def test_no_folder_that_can_be_written(monkeypatch, capsys):
    monkeypatch.setattr(caching._CacheLocator, "ensure_cache_path", full_disk)
    assert compile_double()(4) == 8
    said = capsys.readouterr().err
    assert "every run compiles it; set NUMBA_CACHE_DIR" in said
    assert "once" not in said


def test_a_failed_save_does_not_bring_the_old_code_back(monkeypatch, tmp_path):
    source = tmp_path / "source.py"
    assert compile_from_a_file(source, 2)(4) == 8
    with monkeypatch.context() as patched:
        patched.setattr(caching.IndexDataCacheFile, "_save_data", full_disk)
        assert compile_from_a_file(source, 30)(4) == 120
    function = run_path(source)["times"]
    assert cache.compile_announced(numba.njit, function, (numba.int64,), "it", 1)(4) == 120


DAMAGES = {
    "emptied": lambda data: b"",
    "cut": lambda data: data[: len(data) // 2],
    "holed": lambda data: data[: len(data) // 8] + bytes(64) + data[len(data) // 8 + 64 :],
}


@pytest.mark.parametrize("suffix", ["nbi", "nbc"])
@pytest.mark.parametrize("damage", DAMAGES)
def test_a_damaged_file_is_compiled_again_once(suffix, damage, tmp_path, capsys):
    compile_double()
    (path,) = tmp_path.rglob(f"*.{suffix}")
    path.write_bytes(DAMAGES[damage](path.read_bytes()))
    assert (compile_double()(4), compile_double()(5)) == (8, 10)
    assert capsys.readouterr().err.count("Compiling") == 2


def test_so_is_a_routings(tmp_path):
    compile_a_routing()
    (path,) = tmp_path.rglob("*.nbc")
    path.write_bytes(path.read_bytes()[:100])
    assert [compile_a_routing().cache_hits for _ in range(2)] == [0, 1]


@pytest.mark.parametrize("user", [team, driver, routings])
def test_the_stamp_covers_all_that_compiled_code_imports(user):
    package = Path(hxalloc.__file__).parent
    stamped = {
        path for each in cache._SHARED_SOURCES + user._SOURCES for path in package.glob(each)
    }
    imported = set()
    for path in stamped:
        if path.parent.name == "engine" or path.stem.endswith("_routings"):
            for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
                if isinstance(node, ast.ImportFrom) and node.module.startswith("hxalloc"):
                    home = package.joinpath(*node.module.split(".")[1:])
                    imported |= {home / each.name if home.is_dir() else home for each in node.names}
    assert imported
    assert {path.with_suffix(".py") for path in imported} - stamped == set()
