"""The architecture's table of routes is that of the code."""

import re
from pathlib import Path

from shrinkpath._core.routes import ROUTES

PAGE = Path(__file__).parents[2] / "docs" / "architecture.md"


def test_the_architecture_lists_every_route():
    section = PAGE.read_text("utf-8").partition("## Routes")[2].partition("\n## ")[0]
    listed = set()
    for cell in re.findall(r"^\| (`.*?) \|", section, re.M):
        names = re.findall(r"`(.*?)`", cell)
        choice = names[0].partition("/")[0]
        listed |= {f"{choice}/{name.rpartition('/')[2]}" for name in names}
    assert listed == ROUTES
