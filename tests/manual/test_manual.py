"""The code that users read must run as it stands, without a warning."""

import os
import re
import runpy
import sys
import textwrap
from pathlib import Path

import pytest
from matplotlib import pyplot

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
EXAMPLES = sorted((ROOT / "examples").glob("*.py"))
BLOCK = re.compile(r"^( *)```python\b.*?\n(.*?)^\1```", re.MULTILINE | re.DOTALL)


def python_blocks(page):
    """Each block, padded so that a traceback gives the page's own line numbers."""
    text = page.read_text(encoding="utf-8")
    return [
        "\n" * text.count("\n", 0, match.start(2)) + textwrap.dedent(match[2])
        for match in BLOCK.finditer(text)
    ]


def skip_without_data(source):
    if "SHRINKPATH_SHARED" in source and not os.environ.get("SHRINKPATH_SHARED"):
        pytest.skip("SHRINKPATH_SHARED is not set")


def draw_figures():
    for number in pyplot.get_fignums():
        pyplot.figure(number).canvas.draw()
    pyplot.close("all")


@pytest.fixture(autouse=True)
def empty_folder_and_no_window(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(pyplot, "show", draw_figures)
    yield
    pyplot.close("all")


@pytest.mark.parametrize("page", list(filter(python_blocks, PAGES)), ids=lambda page: page.name)
def test_page_runs(page):
    namespace = {"__name__": "__main__"}
    for block in python_blocks(page):
        skip_without_data(block)
        exec(compile(block, str(page), "exec"), namespace)
        draw_figures()


@pytest.mark.parametrize("example", EXAMPLES, ids=lambda example: example.name)
def test_example_runs(example, monkeypatch):
    skip_without_data(example.read_text(encoding="utf-8"))
    monkeypatch.setattr(sys, "argv", [str(example)])
    monkeypatch.syspath_prepend(example.parent)
    runpy.run_path(str(example), run_name="__main__")
    draw_figures()


def test_blocks_are_found_with_their_line_numbers(tmp_path):
    page = tmp_path / "page.md"
    page.write_text("```python\na = 1\n```\n```sh\nls\n```\n- item\n  ```python\n  b = 2\n  ```\n")
    assert python_blocks(page) == ["\na = 1\n", "\n" * 8 + "b = 2\n"]
