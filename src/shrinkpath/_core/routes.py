"""Names for the routes by which a method can reach its answer, so that tests can force each."""

from collections.abc import Collection, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

ROUTES: set[str] = set()  # every "choice/route"

_forced: ContextVar[frozenset[str]] = ContextVar("forced", default=frozenset())
_taken: ContextVar[set[str] | None] = ContextVar("taken", default=None)


class Choice:
    """One decision between routes that give the same answer at different costs."""

    def __init__(self, name: str, *routes: str) -> None:
        self.name = name
        self.routes = routes
        ROUTES.update(f"{name}/{route}" for route in routes)

    def forced(self) -> str | None:
        """The route that `trace` asks for, if any."""
        wanted = _forced.get()
        if not wanted:
            return None
        return next((route for route in self.routes if f"{self.name}/{route}" in wanted), None)

    def record(self, route: str) -> None:
        """Note that this route runs."""
        assert route in self.routes
        taken = _taken.get()
        if taken is not None:
            taken.add(f"{self.name}/{route}")

    def pick(self, cheapest: str, possible: Collection[str] | None = None) -> str:
        """Record and return the forced route if it is possible here, and otherwise the cheapest."""
        route = self.forced()
        if route is None or (possible is not None and route not in possible):
            route = cheapest
        self.record(route)
        return route


@contextmanager
def trace(*force: str) -> Iterator[set[str]]:
    """Yield the set of routes that run in this block and its threads, forcing the named ones."""
    if unknown := set(force) - ROUTES:
        raise ValueError(f"no such routes: {sorted(unknown)}")
    taken: set[str] = set()
    forced_token = _forced.set(frozenset(force))
    taken_token = _taken.set(taken)
    try:
        yield taken
    finally:
        _forced.reset(forced_token)
        _taken.reset(taken_token)
