"""Imports and includes point downward only."""

import ast
import re
from pathlib import Path

import pytest

SOURCE = Path(__file__).parents[1] / "src" / "shrinkpath"
KERNELS = SOURCE.parents[1] / "csrc"
LAYERS = [
    {"_types", "_warnings"},
    {"_core"},
    {"_input", "families"},
    {"_output", "_scores"},
    {"_results", "_format"},
    {"_methods"},
    {"_tuning"},
    {"estimators", "__init__"},
]
HEIGHT = {name: height for height, names in enumerate(LAYERS) for name in names}
# A group penalty replaces parts of the descent solver, so the two are one layer.
KERNEL_LAYERS = [
    {"base"},
    {"simd"},
    {"linalg", "loss"},
    {"matrix"},
    {"design", "fused"},
    {"descent", "groups", "lars", "trend"},
    {"graphical"},
]
KERNEL_HEIGHT = {name: height for height, names in enumerate(KERNEL_LAYERS) for name in names}
SYSTEM_HEADERS = re.compile(
    r"(float|limits|math|stdbool|stddef|stdint|stdlib|string|arm_neon|immintrin|intrin)\.h"
)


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


def test_tuning_does_not_know_which_method_made_a_path():
    """It may use the factorizations, for the noise variance of least squares."""
    for file in (SOURCE / "_tuning").glob("*.py"):
        assert not re.search(r"shrinkpath\._methods(?!\.spectral)", file.read_text("utf-8")), file


def test_only_the_estimators_import_scikit_learn():
    """Its scorers need it too, so their module imports it once one is used."""
    for file in set(SOURCE.rglob("*.py")) - set(SOURCE.glob("estimators/*.py")):
        indent = "" if file.name == "user_scores.py" else r"\s*"
        assert not re.search(rf"^{indent}(from|import) sklearn", file.read_text("utf-8"), re.M), (
            file
        )


def test_the_bindings_import_nothing_of_the_package():
    for file in SOURCE.glob("_core/bindings/*"):
        assert not re.search(r"^\s*(from|c?import) shrinkpath", file.read_text("utf-8"), re.M), file


def kernel_sources():
    """Each C file, with its code less the comments."""
    files = sorted(KERNELS.rglob("*.[ch]"))
    assert {file.parent.name for file in files} == set(KERNEL_HEIGHT)
    return [(f, re.sub(r"/\*.*?\*/|//[^\n]*", "", f.read_text("utf-8"), flags=re.S)) for f in files]


def test_a_kernel_includes_nothing_above_it():
    for file, code in kernel_sources():
        for header in re.findall(r'#include "(.*)"', code):
            target = header.partition("/")[0]
            assert KERNEL_HEIGHT[target] <= KERNEL_HEIGHT[file.parent.name], f"{file}: {header}"


def test_kernels_do_not_see_python_print_abort_or_allocate_on_their_own():
    for file, code in kernel_sources():
        assert not re.search(r"\b(abort|exit|assert|f?printf|rand)\(", code), file
        if file.name != "context.c":
            assert all(map(SYSTEM_HEADERS.fullmatch, re.findall(r"#include <(.*)>", code))), file
            assert not re.search(r"\b(malloc|calloc|realloc|free)\(", code), file


def test_kernels_keep_no_mutable_globals():
    for file, code in kernel_sources():
        assert not re.search(r"\b(static|extern) (?!const\b)[^(;={]*[=;]", code), file
