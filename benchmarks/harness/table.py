"""The race's outcomes as Markdown."""

import re
from collections.abc import Mapping
from math import isnan
from pathlib import Path

from benchmarks.harness.runner import Outcome
from benchmarks.harness.suite import Suite

PAGE = Path(__file__).resolve().parents[2] / "docs" / "benchmarks.md"
Row = Mapping[str, Outcome]  # by contestant


def figure(value: float) -> str:
    return f"{value:.0f}" if value >= 100 else f"{value:.3g}"


def markdown(header: list[str], rows: list[list[str]]) -> list[str]:
    """The lines of a table whose first column is text."""
    table = [header, ["---", *["---:"] * (len(header) - 1)], *rows]
    return [f"| {' | '.join(cells)} |" for cells in table]


def _amount(suite: Suite, outcome: Outcome) -> float:
    return outcome.extra_bytes / 1e6 if suite.compares_memory else outcome.seconds * 1e3


def _cell(suite: Suite, outcome: Outcome | None) -> str:
    if outcome is None:
        return "–"
    if outcome.status == "finished":
        error = "" if isnan(outcome.error) else f" ({outcome.error:.0e})"
        return figure(_amount(suite, outcome)) + error
    if outcome.status == "cut off" and not suite.compares_memory:
        return f"> {figure(_amount(suite, outcome))}"
    return outcome.status


def _lead(suite: Suite, row: Row) -> str:
    ours, *others = (row.get(contestant.name) for contestant in suite.contestants)
    rivals = [o for o in others if o and o.status != "failed" and not isnan(_amount(suite, o))]
    if ours is None or ours.status != "finished" or not rivals or not _amount(suite, ours) > 0:
        return "–"
    best = min(rivals, key=lambda outcome: _amount(suite, outcome))
    bound = "> " if best.status == "cut off" else ""
    return f"**{bound}{figure(_amount(suite, best) / _amount(suite, ours))}×**"


def render(suite: Suite, rows: Mapping[str, Row], skipped: Mapping[str, str]) -> str:
    names = [c.name for c in suite.contestants if any(c.name in row for row in rows.values())]
    table = [
        [case, *(_cell(suite, row.get(name)) for name in names), _lead(suite, row)]
        for case, row in rows.items()
    ]
    unit = "Peak extra memory in MB" if suite.compares_memory else "Milliseconds"
    lines = [f"{unit}, with the {suite.error_name} in brackets.", ""]
    lines += markdown(["problem", *names, suite.lead_name], table)
    if skipped:
        lines += ["", f"Skipped: {'; '.join(f'{k} ({why})' for k, why in skipped.items())}."]
    return "\n".join(lines)


def write_section(page: Path, name: str, title: str, table: str) -> None:
    """Replace what stands between the markers of this name, or add a section that has them."""
    start, end = f"<!-- race: {name} -->", "<!-- end -->"
    text = page.read_text("utf-8")
    if start not in text:
        text += f"\n## {title}\n\n{start}\n{end}\n"
    section = re.compile(f"{re.escape(start)}.*?{end}", re.DOTALL)
    page.write_text(section.sub(lambda _: f"{start}\n{table}\n{end}", text), "utf-8")
