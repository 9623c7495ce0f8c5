"""Imports point downward only."""

import ast
from pathlib import Path

import pytest

SOURCE = Path(__file__).parents[1] / "src" / "shrinkpath"
LAYERS = [
    {"_types", "_warnings"},
    {"_core"},
    {"_input", "families"},
    {"_output"},
    {"_results"},
    {"_methods"},
    {"_tuning"},
    {"estimators", "__init__"},
]
HEIGHT = {name: height for height, names in enumerate(LAYERS) for name in names}


def imported_layers(file):
    for node in ast.walk(ast.parse(file.read_text(encoding="utf-8"))):
        if isinstance(node, ast.ImportFrom):
            assert node.level == 0
            modules = [f"{node.module}.{alias.name}" for alias in node.names]
        else:
            modules = [alias.name for alias in node.names] if isinstance(node, ast.Import) else []
        for package, layer, *_ in (f"{module}.__init__".split(".") for module in modules):
            if package == "shrinkpath":
                yield layer if layer in HEIGHT else "__init__"


@pytest.mark.parametrize("layer", sorted(HEIGHT))
def test_a_layer_imports_nothing_above_it(layer):
    files = [
        file
        for file in SOURCE.rglob("*.py")
        if file.relative_to(SOURCE).parts[0].removesuffix(".py") == layer
    ]
    assert files
    for file in files:
        for target in imported_layers(file):
            assert HEIGHT[target] <= HEIGHT[layer], f"{file}: {target}"


def test_every_module_is_in_a_layer():
    names = {entry.name.removesuffix(".py") for entry in SOURCE.iterdir()}
    assert names - {"py.typed", "__pycache__"} == set(HEIGHT)
