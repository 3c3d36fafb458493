"""A cache that cannot be written costs time, and never a run."""

import errno

import numba
import pytest
from numba.core import caching

from hxalloc._models.compiled import cache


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


def test_a_cache_is_filled_once(capsys):
    assert (compile_double()(4), compile_double()(5)) == (8, 10)
    assert capsys.readouterr().err.count("Compiling the simulator, once") == 1


def test_a_full_disk(monkeypatch, capsys):
    monkeypatch.setattr(caching.IndexDataCacheFile, "_open_for_write", full_disk)
    assert compile_double()(4) == 8
    routing = cache.cached(lambda cache: numba.cfunc("i8(i8)", cache=cache)(double))
    assert routing.ctypes(4) == 8
    said = capsys.readouterr().err
    assert said.count("Compiling") == said.count("No space left on device") == 1
    assert "NUMBA_CACHE_DIR" in said


def test_no_folder_that_can_be_written(monkeypatch, capsys):
    monkeypatch.setattr(caching._CacheLocator, "ensure_cache_path", full_disk)
    assert compile_double()(4) == 8
    said = capsys.readouterr().err
    assert "every run compiles it; set NUMBA_CACHE_DIR" in said
    assert "once" not in said
