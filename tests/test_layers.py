"""Imports point only downward, and a name means one thing."""

import ast
import re
from collections import defaultdict
from graphlib import TopologicalSorter
from pathlib import Path

PACKAGE = Path(__file__).parents[1] / "src" / "hxalloc"
LAYERS = [
    {"_cli", "__main__"},
    {"_studies", "_replay", "_slurm", "_discover", "_calibrate", "_record"},
    {"_reports"},
    {"_runs"},
    {"_scenarios"},
    {"_placement"},
    {"_models", "_metrics"},
    {"_network", "_workloads"},
    {"routing"},
    {"_support"},
]
MODULES = {
    ".".join(path.relative_to(PACKAGE).with_suffix("").parts).removesuffix(".__init__"): ast.parse(
        path.read_text(encoding="utf-8")
    )
    for path in PACKAGE.rglob("*.py")
    if path != PACKAGE / "__init__.py"
}


def imports(module):
    """Late imports and those for type checking count too."""
    for node in ast.walk(MODULES[module]):
        if isinstance(node, ast.ImportFrom) and node.module.partition(".")[0] == "hxalloc":
            for alias in node.names:
                whole = f"{node.module}.{alias.name}".removeprefix("hxalloc.")
                found = whole if whole in MODULES else whole.rpartition(".")[0]
                yield from [found] if found else []


def part(module):
    return module.partition(".")[0]


def layer(module):
    return next(at for at, parts in enumerate(LAYERS) if part(module) in parts)


def test_every_folder_has_its_layer():
    assert {part(module) for module in MODULES} <= set().union(*LAYERS)


def test_imports_point_downward():
    upward = [
        (module, other)
        for module in MODULES
        for other in imports(module)
        if part(module) != part(other) and layer(other) <= layer(module)
    ]
    assert [pair for pair in upward if pair != ("__main__", "_cli")] == []


def test_no_modules_form_a_circle():
    order = TopologicalSorter({module: set(imports(module)) for module in MODULES}).static_order()
    assert set(order) == set(MODULES)


def test_no_two_types_share_a_name():
    homes = defaultdict(list)
    for module, tree in MODULES.items():
        for node in tree.body:
            if isinstance(node, ast.ClassDef):
                homes[node.name].append(module)
            elif isinstance(node, ast.Assign):
                name = ast.unparse(node.targets[0])
                homes[name] += [module] * bool(re.fullmatch("_?[A-Z][a-z][A-Za-z]*", name))
    assert {name: modules for name, modules in homes.items() if len(modules) > 1} == {}
