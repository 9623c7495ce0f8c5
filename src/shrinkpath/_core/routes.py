"""Names for the routes by which a method can reach its answer, so that tests can force each."""

from collections.abc import Collection, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from shrinkpath._core._native import tracer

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


def forced_mask(*choices: Choice) -> int:
    """For a kernel: one bit for each route of these choices in turn, set if it is forced."""
    forced = _forced.get()
    if not forced:
        return 0
    return sum(1 << bit for bit, name in enumerate(_names(choices)) if name in forced)


def record_mask(mask: int, *choices: Choice) -> None:
    """Note the routes that a kernel ran, from the same bits."""
    taken = _taken.get()
    if taken is not None:
        taken.update(name for bit, name in enumerate(_names(choices)) if mask >> bit & 1)


def _names(choices: tuple[Choice, ...]) -> list[str]:
    return [f"{choice.name}/{route}" for choice in choices for route in choice.routes]


# The choices that every kernel may meet, in the order of their bits in base/routes.h.
_SHARED = (
    Choice("covariance", "blas", "registers"),
    Choice("sketch", "copy", "in_place"),
    Choice("scan", "exact", "sketch"),
    Choice("rescan", "all", "listed"),
)


@contextmanager
def trace(*force: str) -> Iterator[set[str]]:
    """Yield the set of routes that run in this block and its threads, forcing the named ones."""
    unknown = set(force) - ROUTES
    if unknown:
        raise ValueError(f"no such routes: {sorted(unknown)}")
    taken: set[str] = set()
    forced_token = _forced.set(frozenset(force))
    taken_token = _taken.set(taken)
    tracer_token = tracer.set((forced_mask(*_SHARED), lambda mask: record_mask(mask, *_SHARED)))
    try:
        yield taken
    finally:
        tracer.reset(tracer_token)
        _forced.reset(forced_token)
        _taken.reset(taken_token)
