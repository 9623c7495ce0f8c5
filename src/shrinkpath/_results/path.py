"""A sequence of solutions, from the most to the least penalized."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cache
from typing import Any

import numpy as np

from shrinkpath._core.locks import cached_property
from shrinkpath._docstrings import documented
from shrinkpath._input.options import NO_LIMIT, as_choice, as_count, as_flag, as_number
from shrinkpath._output import plots, tables
from shrinkpath._output.summary import Summary, spread
from shrinkpath._results.columns import coefficient_columns
from shrinkpath._results.convergence import FLAT_SEPARATION, report_unconverged
from shrinkpath._results.fit import Fit, Regression, check_df_known, local_minima
from shrinkpath._results.locate import locate
from shrinkpath._results.problem import Problem
from shrinkpath._solutions.jumps import within_jump
from shrinkpath._solutions.knots import between_knots
from shrinkpath._solutions.solutions import Solutions
from shrinkpath._types import Axes, BoolArray, FloatArray, IndexArray, Matrix, read_only
from shrinkpath._warnings import spelled_out

_SHOWN_POINTS = 7


@documented()
@dataclass(frozen=True, eq=False, repr=False)
class Path(Regression):
    """L solutions in the user's units, from the most to the least penalized.

    It is immutable. It refers to its training data without copying it, so that `at` and
    `cross_validate` can solve again; a pickled path holds no data and cannot.

    Examples
    --------
    >>> import shrinkpath as sp
    >>> path = sp.lasso_path([[-1], [1]], [-4, 4], lambdas=[3, 1])
    >>> path[0].coef.round(6).tolist(), path.at(2.0).coef.round(6).tolist()
    ([1.0], [2.0])
    """

    _problem: Problem | None

    def __post_init__(self) -> None:
        if self._problem is not None:
            solutions = self._problem.data.with_estimates(self._solutions)
            object.__setattr__(self, "_solutions", solutions)
        super().__post_init__()

    @property
    def index(self) -> FloatArray:
        """λ at each point, or the step for a method that has no λ."""
        return self._solutions.index

    @property
    def lambdas(self) -> FloatArray | None:
        """The decreasing λ, or None for a method that is indexed by step."""
        return None if self._model.by_step else self.index

    @cached_property
    def coef(self) -> FloatArray:
        """Shape (L, p), or (L, p, K) for K targets or classes."""
        return read_only(self._shown.coefficients.to_dense())

    @property
    def coef_sparse(self) -> Any:
        """`coef` as a SciPy CSR array (L, p), or (L, p·K)."""
        return self._shown.coefficients.to_sparse()

    @property
    def intercept(self) -> FloatArray:
        """Shape (L,), or (L, K)."""
        return self._shown.intercept

    @property
    def df(self) -> FloatArray:
        """Degrees of freedom, without the intercept."""
        return check_df_known(self._df)

    @cached_property
    def n_nonzero(self) -> IndexArray:
        """The number of features with a nonzero coefficient."""
        return read_only(self._shown.coefficients.n_nonzero())

    @cached_property
    def l1_norm(self) -> FloatArray:
        """Σ|βⱼ| over the penalized coefficients, on the scale on which they are penalized."""
        return read_only(self._measure("l1_norm", self._solutions))

    @property
    def deviance_ratio(self) -> FloatArray:
        """1 − deviance / null deviance, which is R² for squared error."""
        return self._solutions.deviance_ratio

    @property
    def kkt(self) -> FloatArray:
        """The certificate: the largest relative violation of the optimality conditions."""
        return self._solutions.kkt

    @property
    def converged(self) -> BoolArray:
        """Whether `kkt` is within `tol`, or as small as rounding allows."""
        return self._solutions.converged

    @cached_property
    def is_local_minimum(self) -> BoolArray:
        """Whether each point has converged, and the Hessian on its support is semidefinite.

        For a convex penalty that is the same as `converged`.
        """
        return local_minima(self._model, self._with_second_order(self._solutions))

    @property
    def stop_reason(self) -> str | None:
        """Why an automatic grid ended early, or None if it did not."""
        return self._solutions.stop_reason

    def __len__(self) -> int:
        return len(self._solutions)

    def __getitem__(self, i: int) -> Fit:
        return self._fit_at(self._point(as_position(i, len(self))))

    def __iter__(self) -> Iterator[Fit]:
        return (self[i] for i in range(len(self)))

    def at(
        self,
        lam: float | None = None,
        *,
        l1_norm: float | None = None,
        l2_norm: float | None = None,
        fraction: float | None = None,
        df: float | None = None,
        n_nonzero: int | None = None,
    ) -> Fit:
        """The true solution at one place, on or off the grid. Give exactly one argument.

        `l1_norm` is the bound t of the constrained form, and `fraction` is t over the norm of
        the unpenalized fit. Where a value is reached more than once, the first from large λ
        counts. A value that is never reached is an error.
        """
        places = {
            "lam": lam,
            "l1_norm": l1_norm,
            "l2_norm": l2_norm,
            "fraction": fraction,
            "df": df,
            "n_nonzero": n_nonzero,
        }
        given = [(name, value) for name, value in places.items() if value is not None]
        if len(given) != 1:
            raise TypeError(f"at() takes exactly one of {', '.join(places)}")
        name, value = given[0]
        if name == "n_nonzero":
            target = float(as_count(name, value, low=0))
        else:
            target = as_number(name, value, high=1.0 if name == "fraction" else np.inf)
        point = self._find(name, target)
        self._report(point)
        return self._fit_at(point)

    def predict(
        self,
        X: Matrix,
        *,
        kind: str = "response",
        offset: Matrix | None = None,
        unseen: str = "error",
    ) -> Any:
        """Predictions as in `Fit.predict`, at every point: shape (n, L), or (n, L, K)."""
        return self._model.predict(self._shown, X, kind, offset, unseen)

    def plot(self, x: str | None = None, *, ax: Axes | None = None) -> Any:
        """Draw the coefficients against `x`: "lambda", "l1_norm", "fraction" or "df".

        They are on the scale on which they are penalized. Returns the matplotlib axes.
        """
        x, positions = self._plot_axis(x)
        outputs = self._model.output_names(self._solutions)
        curves = self._solutions.coefficients.to_sparse()
        return plots.coefficient_curves(
            x, positions, curves, self._model.scale, self.feature_names, outputs, ax
        )

    def to_frame(self, *, zeros: bool = False, library: str | None = None) -> Any:
        """The tables of `Fit.to_frame`, stacked, with each row's `point` and `lambda` (or `step`).

        Coefficients that are zero have no row, unless `zeros` is set.
        """
        columns = coefficient_columns(self._model, self._shown, as_flag("zeros", zeros))
        place = {"point": columns["point"], self._model.index_name: self.index[columns["point"]]}
        return tables.make_frame(place | columns, library, self._model.schema.library)

    def _summary(self) -> Summary:
        columns = {self._model.index_name: self.index} | self._size_column()
        columns |= {"deviance_ratio": self.deviance_ratio, "kkt": self.kkt}
        return self._describe(self._model.title, columns)

    def _describe(self, title: str, columns: dict[str, Any]) -> Summary:
        """A few of the points, spread evenly."""
        n_failed = (~self.converged).sum()
        claim = "all certified" if self._model.is_convex else "all stationary"
        status = f"{n_failed} NOT CONVERGED" if n_failed else claim
        size = f"{len(self)} points, {self._model.schema.n_features} features"
        shown = spread(len(self), _SHOWN_POINTS)
        table = {"": shown} | {name: values[shown] for name, values in columns.items()}
        notes = self.family.remarks()
        if self.stop_reason is not None:
            notes = [f"Ended early: {spelled_out(self.stop_reason)}.", *notes]
        return Summary(f"Path: {title}, {size}, {status}", table, notes)

    def __getstate__(self) -> dict[str, Any]:
        state = super().__getstate__()
        is_known = self._solutions.df is not None or "_df" in vars(self)
        is_lost = not is_known and self._problem is not None and self._problem.is_stale()
        df = np.full(len(self), np.nan) if is_lost else self._df
        solutions = replace(self._solutions, df=df)
        if not (self._model.is_convex or self._problem is None or self._problem.is_stale()):
            solutions = replace(solutions, is_local_minimum=self.is_local_minimum)
        return state | {"_solutions": solutions, "_problem": None}

    def _report(self, solutions: Solutions) -> None:
        if solutions.separated and not self._model.is_convex:
            report_unconverged(solutions.index, solutions.converged, FLAT_SEPARATION)
        else:
            report_unconverged(solutions.index, solutions.converged, separated=solutions.separated)

    def _size_column(self) -> dict[str, Any]:
        """How a summary shows the size of each model."""
        return {"n_nonzero": self.n_nonzero}

    def _point(self, i: int) -> Solutions:
        """With its df, if that is known already."""
        point = self._solutions.point(i)
        return replace(point, df=self._df[[i]]) if "_df" in vars(self) else point

    def _fit_at(self, point: Solutions) -> Fit:
        problem = self._problem
        if problem is not None:
            point = problem.data.with_estimates(point)
        point = self._with_second_order(point)
        if point.df is None and problem is not None and problem.method.defers_df(problem.data):
            return replace(self._make_fit(point), _problem=problem)
        return self._make_fit(self._with_df(point))

    def _make_fit(self, point: Solutions) -> Fit:
        """A subclass returns its own kind of fit."""
        return Fit(self._model, point)

    def _verified_problem(self) -> Problem:
        """The way to the training data, for anything that must solve again."""
        if self._problem is None:
            raise training_data_error()
        self._problem.data.verify()
        return self._problem

    @cached_property
    def _df(self) -> FloatArray:
        df = self._with_df(self._solutions).df
        assert df is not None
        return df

    def _with_df(self, solutions: Solutions) -> Solutions:
        if solutions.df is not None:
            return solutions
        problem = self._verified_problem()
        return replace(solutions, df=problem.method.df(problem.data, solutions))

    def _with_second_order(self, solutions: Solutions) -> Solutions:
        if self._model.is_convex or self._problem is None:
            return solutions
        problem = self._verified_problem()
        found = problem.method.is_local_minimum(problem.data, solutions)
        return replace(solutions, is_local_minimum=found)

    def _measure(self, name: str, solutions: Solutions) -> FloatArray:
        if name == "n_nonzero":
            return solutions.coefficients.n_nonzero().astype(np.float64)
        if name == "df":
            df = self._df if solutions is self._solutions else self._with_df(solutions).df
            assert df is not None
            return check_df_known(df)
        return solutions.coefficients.norm(1 if name == "l1_norm" else 2, self._model.norm_scale)

    def _find(self, name: str, target: float) -> Solutions:
        solve = self._solver()
        if name == "lam":
            return solve(target)
        if name == "fraction":
            unpenalized = solve(0.0)
            if not unpenalized.converged[0]:
                raise ValueError("fraction is undefined, because no unpenalized fit was found")
            if target == 1:
                return unpenalized
            name = "l1_norm"
            target = target * self._measure("l1_norm", unpenalized)[0]
        values = self._measure(name, self._solutions)

        def measure(lam: float) -> float:
            return self._measure(name, solve(lam))[0]

        may_jump = self._problem is not None and self._problem.method.is_linear_program
        may_jump &= name == "l1_norm"
        lam = locate(name, target, self.index, values, measure, may_jump)
        return within_jump(lam, target, solve, measure) if may_jump else solve(lam)

    def _solver(self) -> Callable[[float], Solutions]:
        """The solution as a function of λ. It checks the data once, and only if it needs it."""
        problem = cache(self._verified_problem)

        @cache
        def solve(lam: float) -> Solutions:
            below = int(np.searchsorted(-self.index, -lam))
            if below < len(self) and self.index[below] == lam:
                return self._solutions.point(below)
            if self._model.piecewise_linear and 0 < below < len(self):
                return self._interpolate(below, lam)
            start = self._solutions.point(max(below - 1, 0))
            return problem().method.solve(problem().data, np.array([lam]), start)

        return solve

    def _interpolate(self, below: int, lam: float) -> Solutions:
        """The point at λ on the straight piece that ends at point `below`."""
        point = between_knots(self._solutions, np.array([lam]))
        return replace(point, df=self._df[below - 1 : below + 1].max(keepdims=True))

    def _plot_axis(self, x: str | None) -> tuple[str, FloatArray]:
        index_name = self._model.index_name
        choices = index_name, "l1_norm", "fraction", "df"
        x = index_name if x is None else as_choice("x", x, choices)
        if x == "fraction":
            return x, self.l1_norm / (self.l1_norm.max() or 1.0)
        return x, self.index if x == index_name else getattr(self, x)


def as_position(i: Any, n_points: int) -> int:
    place = as_count("the index of a path", i, low=-NO_LIMIT)
    if not -n_points <= place < n_points:
        raise IndexError(f"point {place} is not on a path of {n_points} points")
    return place % n_points


def training_data_error() -> ValueError:
    return ValueError(
        "this needs the training data, which a saved or pickled path does not hold; "
        "fit the path again, or use one of its own points"
    )
