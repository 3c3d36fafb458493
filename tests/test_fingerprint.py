import os
import subprocess
import sys

import pytest

from hxalloc._support.fingerprint import fingerprint

# Each defines `f`, whose behaviour depends on the N in it.
PROGRAMS = {
    "constant": "def f(): return N",
    "default": "def f(x=N): return x",
    "keyword default": "def f(*, x=N): return x",
    "closure": "f = (lambda x: lambda: x)(N)",
    "global": "X = N\ndef f(): return X",
    "global of an inner function": "X = N\ndef f(): return [(lambda: X)() for _ in 'a']",
    "helper": "def g(): return N\ndef f(): return g()",
    "recursive helper": "def g(k): return g(k - 1) if k else N\ndef f(): return g(2)",
    "array": "import numpy as np\nX = np.zeros(5000)\nX[2500] = N\ndef f(): return X",
    "generator": "import numpy as np\nX = np.random.default_rng(N)\ndef f(): return X.random()",
    "frame": "import pandas as pd\nX = pd.DataFrame({'a': [N]})\ndef f(): return X",
    "set": "X = {'a', 'b', 'c', 'N'}\ndef f(): return X, 'd' in {'e', 'f', 'g'}",
    "partial": "from functools import partial\nf = partial(max, N)",
    "cached helper": "import functools\n@functools.cache\ndef g(): return N\ndef f(): return g()",
    "compiled helper": "import numba\n@numba.njit\ndef g(): return N\ndef f(): return g()",
    "instance": "class C:\n  def __call__(self): return self.x\nf = C()\nf.x = N",
    "method": "class C:\n  @staticmethod\n  def g(): return N\n  def f(self): pass\nf = C().f",
    "property": "class C:\n  @property\n  def x(self): return N\nclass D(C): pass\nf = D()",
    "dataclass": "import dataclasses\n@dataclasses.dataclass\nclass C:\n  x: int\nf = C(N)",
    "enum": "import enum\nclass E(enum.Enum):\n  A = N\ndef f(): return E.A",
    "attribute": "def f(): return f.x\nf.x = N",
    "beside a lock": "import threading\nX = threading.Lock(), N\ndef f(): return X",
    "decorated": "import contextlib\n@contextlib.contextmanager\ndef f(): yield N",
    "routing": "from hxalloc.routing import *\nf = Routing(lambda hop: offer(hop, 0, 0, 0, N), 1)",
}


def defined(program, number):
    namespace = {"__name__": "__main__"}
    exec(program.replace("N", str(number)), namespace)
    return namespace["f"]


@pytest.mark.parametrize("program", PROGRAMS.values(), ids=PROGRAMS)
def test_an_edit_changes_the_digest_and_nothing_else_does(program):
    digest = fingerprint(defined(program, 1))
    assert fingerprint(defined(f"# moved down a line\n{program}", 1)) == digest
    assert fingerprint(defined(program, 2)) != digest


def digests():
    return {name: fingerprint(defined(program, 1)) for name, program in PROGRAMS.items()}


def test_the_digest_is_the_same_in_another_process():
    script = "import runpy, sys; print(*runpy.run_path(sys.argv[1])['digests']().values())"
    environment = {**os.environ, "PYTHONHASHSEED": "7"}
    theirs = subprocess.check_output([sys.executable, "-c", script, __file__], env=environment)
    assert dict(zip(PROGRAMS, theirs.decode().split(), strict=True)) == digests()


@pytest.mark.parametrize(
    "program",
    [
        "import kit.part\ndef f(): return kit.part.g()",
        "from kit.part import g\ndef f(): return g()",
        "def f():\n  from kit.part import g\n  return g()",
        "def f():\n  from kit import part\n  return part.g()",
    ],
)
def test_it_follows_imports_of_the_users_own_modules(program, tmp_path, monkeypatch):
    digests = set()
    for number in (1, 2):
        (tmp_path / f"{number}/kit").mkdir(parents=True)
        (tmp_path / f"{number}/kit/part.py").write_text(f"def g(): return {number}")
        monkeypatch.syspath_prepend(tmp_path / str(number))
        digests.add(fingerprint(defined(program, 0)))
        del sys.modules["kit"], sys.modules["kit.part"]
    assert len(digests) == 2
