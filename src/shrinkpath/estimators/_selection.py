"""The conventions of the estimators that choose their own `alpha`."""

from collections.abc import Callable
from numbers import Integral
from typing import Any

import numpy as np
from joblib import effective_n_jobs
from sklearn import get_config
from sklearn.base import is_classifier
from sklearn.model_selection import check_cv
from sklearn.utils.metadata_routing import MetadataRouter, MethodMapping, process_routing

from shrinkpath._input.features import Features
from shrinkpath._input.options import as_choice, as_count, as_number
from shrinkpath._input.penalty import MAX_GRID_SIZE, as_lambdas
from shrinkpath._input.scores import Score
from shrinkpath._methods.lasso import lasso_path
from shrinkpath._results.fit import Fit
from shrinkpath._results.path import Path
from shrinkpath._results.tuning import Tuning
from shrinkpath._tuning.cross_validation import cross_validate, summarize
from shrinkpath._tuning.selection import _TIE, Curve, choose
from shrinkpath._types import FloatArray, IndexArray
from shrinkpath._warnings import GridWarning, silenced
from shrinkpath.estimators._base import NetModel, estimator
from shrinkpath.estimators._grid_end import report_end

Splits = list[tuple[IndexArray, IndexArray]]
Metadata = dict[str, Any]


@estimator
class CrossValidated:
    """Splits the rows as scikit-learn does, and picks a point by `rule`."""

    cv: Any = None
    rule: str = "best"

    def get_metadata_routing(self) -> Any:
        """`fit` uses `sample_weight` itself. The splitter and the scorer get what they request."""
        to_split = MethodMapping().add(caller="fit", callee="split")
        to_score = MethodMapping().add(caller="fit", callee="score")
        router = MetadataRouter(owner=self).add_self_request(self)
        router.add(splitter=check_cv(self.cv), method_mapping=to_split)
        if (scorer := self._routed_scorer()) is not None:
            router.add(scorer=scorer, method_mapping=to_score)
        return router

    def _routed_scorer(self) -> Any:
        """None for a score that always takes the weights, and nothing else."""
        return None

    def _route(self, weights: FloatArray | None, params: Metadata) -> tuple[Metadata, Metadata]:
        """The metadata for the splitter, and that for the score."""
        weighting = {} if weights is None else {"sample_weight": weights}
        if (weighting or params) and get_config()["enable_metadata_routing"]:
            routed = process_routing(self, "fit", **weighting, **params)
            return routed.splitter.split, routed.scorer.score if "scorer" in routed else weighting
        given = [name for name, value in params.items() if value is not None]
        if given and isinstance(self.cv, Integral | None):
            raise ValueError(
                f"{', '.join(given)} would be ignored with cv={self.cv}: "
                "give cv a splitter that uses it, such as GroupKFold()"
            )
        return params, weighting

    def _split(self, features: Features, y: Any, metadata: Metadata) -> Splits:
        splitter = check_cv(self.cv, y, classifier=is_classifier(self))
        return list(splitter.split(features.values, y, **metadata))

    def _wants_one_se(self) -> bool:
        return as_choice("rule", self.rule, ("best", "one_se")) == "one_se"

    def _pick(self, alphas: FloatArray, loss: FloatArray, se: FloatArray) -> Any:
        """A position along the first axis, for each target if there is a second."""
        best = first_best(loss, se)
        if not self._wants_one_se():
            return best
        least, error = (np.take_along_axis(one, best[None], axis=0) for one in (loss, se))
        is_close = (loss <= least + error + _rounding(least, error)).T
        return np.where(is_close.any(axis=-1), np.where(is_close, alphas, -1).argmax(axis=-1), best)


def first_best(loss: FloatArray, se: FloatArray) -> Any:
    """The first position whose loss is the least but for rounding, as in scikit-learn."""
    loss = np.where(np.isnan(loss), np.inf, loss)
    lowest = loss.argmin(axis=0)[None]
    least, error = (np.take_along_axis(one, lowest, axis=0) for one in (loss, se))
    return (loss <= least + _rounding(least, error)).argmax(axis=0)


def _rounding(mean: FloatArray, se: FloatArray) -> FloatArray:
    """The mean of scores of both signs, such as R², is rounded at the size of their spread."""
    size = abs(mean) + se
    return _TIE * np.where(np.isfinite(size), size, 0)


@estimator
class NetSearch(CrossValidated, NetModel):
    """Fits a path of `lasso_path` for each `l1_ratio`, and finds the best point of all."""

    eps: Any = 1e-3
    alphas: Any = 100
    n_jobs: int | None = None
    verbose: bool | int = False

    def _paths(self, features: Features, y: Any, **options: Any) -> list[Path]:
        if np.size(self.l1_ratio) == 0:
            raise ValueError("l1_ratio must hold at least one value")
        eps = None if self.eps is None else as_number("eps", self.eps, strict=True)
        # Without an ℓ1 term no alpha zeroes the fit, so there is no start for eps to multiply.
        return [
            self._path(features, y, eps if ratio else None, l1_ratio=ratio, **options)
            for ratio in np.ravel(self.l1_ratio)
        ]

    def _path(self, features: Features, y: Any, eps: float | None, **options: Any) -> Path:
        if not isinstance(self.alphas, Integral):
            return lasso_path(features, y, lambdas=as_lambdas(self.alphas, "alphas"), **options)
        count = as_count("alphas", self.alphas, high=MAX_GRID_SIZE)
        if eps is None or eps < 1:
            return lasso_path(features, y, n_lambdas=count, lambda_min_ratio=eps, **options)
        start = lasso_path(features, y, n_lambdas=1, **options).index[0]
        return lasso_path(features, y, lambdas=start * np.geomspace(1, eps, count), **options)

    def _curve(self, path: Path, splits: Splits, score: Score | None = None) -> Curve:
        """The folds' mean loss. A score to maximize is negated, so that less is always better."""
        threads = thread_count(self.n_jobs)
        tuning = tune(cross_validate, path, folds=splits, score=score, n_threads=threads)
        sign = -1 if score is not None and score.maximize else 1
        if tuning.fold_scores is None:
            return Curve(path, sign * tuning.score, tuning.se)
        fold_losses = sign * tuning.fold_scores
        return Curve(path, *over_folds(fold_losses), fold_losses)

    def _choose(self, curves: list[Curve]) -> Tuning:
        return tune(choose, curves, criterion="score")

    def _adopt(self, tuning: Tuning, curves: list[Curve]) -> Fit:
        if tuning.at_grid_end:
            report_end(tuning.path.index, tuning.score, int(tuning.best_index))
        fit = tuning.one_se if self._wants_one_se() else tuning.best
        self.alpha_ = fit.lam
        if "l1_ratio" in vars(self):
            winner = [curve.path for curve in curves].index(tuning.path)
            self.l1_ratio_ = np.ravel(self.l1_ratio)[winner]
        return fit


def tune(method: Callable[..., Tuning], path: Any, **options: Any) -> Tuning:
    """Each estimator reports the end of its grid itself, once and by its own names."""
    with silenced(GridWarning):
        return method(path, **options)


def over_folds(fold_losses: FloatArray) -> tuple[FloatArray, FloatArray]:
    """The mean and its standard error. In scikit-learn, folds of any size count alike."""
    return summarize(fold_losses, np.ones(len(fold_losses)))


def thread_count(n_jobs: int | None) -> int | None:
    return None if n_jobs is None else effective_n_jobs(n_jobs)
