"""Which hxalloc makes a run's results. A version number alone is too easily forgotten."""

from functools import cache
from hashlib import sha256
from importlib.metadata import version
from importlib.util import find_spec
from pathlib import Path

import hxalloc

_PACKAGE = Path(hxalloc.__file__).parent
_ONLY_USE_RESULTS = ("_calibrate", "_cli", "_discover", "_replay", "_reports", "_slurm", "_studies")
_LIBRARIES = ("numpy", "scipy", "pymetis")
"""Random streams and placements may change with their releases."""


def release() -> str:
    return f"{hxalloc.__version__} (code {source_digest(_PACKAGE)})"


@cache
def libraries() -> list[str]:
    return [version(name) for name in _LIBRARIES if find_spec(name)]


@cache
def source_digest(package: Path) -> str:
    digest = sha256()
    for path in sorted(package.rglob("[!.]*.py")):
        if path.relative_to(package).parts[0] not in _ONLY_USE_RESULTS:
            digest.update(path.read_text(encoding="utf-8").encode())
    return digest.hexdigest()[:12]
