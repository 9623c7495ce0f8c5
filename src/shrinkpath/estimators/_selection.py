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
from shrinkpath._input.penalty import as_lambdas
from shrinkpath._methods.lasso import lasso_path
from shrinkpath._results.path import Path
from shrinkpath._results.tuning import Tuning
from shrinkpath._tuning.cross_validation import cross_validate
from shrinkpath._tuning.fold_errors import summarize
from shrinkpath._types import FloatArray, IndexArray
from shrinkpath._warnings import GridWarning, silenced
from shrinkpath.estimators._base import NetModel, estimator

Splits = list[tuple[IndexArray, IndexArray]]


@estimator
class CrossValidated:
    """Splits the rows as scikit-learn does, and picks a point by `rule`."""

    cv: Any = None
    rule: str = "best"

    def get_metadata_routing(self) -> Any:
        """`fit` uses `sample_weight` itself, and hands other metadata to the splitter."""
        mapping = MethodMapping().add(caller="fit", callee="split")
        router = MetadataRouter(owner=self).add_self_request(self)
        return router.add(splitter=check_cv(self.cv), method_mapping=mapping)

    def _split(self, features: Features, y: Any, params: dict[str, Any]) -> Splits:
        if params and get_config()["enable_metadata_routing"]:
            params = process_routing(self, "fit", **params).splitter.split
        splitter = check_cv(self.cv, y, classifier=is_classifier(self))
        return list(splitter.split(features.values, y, **params))

    def _wants_one_se(self) -> bool:
        return as_choice("rule", self.rule, ("best", "one_se")) == "one_se"

    def _pick(self, alphas: FloatArray, loss: FloatArray, se: FloatArray) -> Any:
        """A position along the first axis, for each target if there is a second."""
        loss = np.where(np.isnan(loss), np.inf, loss)
        best = loss.argmin(axis=0)
        if not self._wants_one_se():
            return best
        is_close = loss <= np.take_along_axis(loss + se, best[None], axis=0)
        return np.where(is_close.T, alphas, -1).argmax(axis=-1)


@estimator
class NetSearch(CrossValidated, NetModel):
    """Fits a path of `lasso_path` for each `l1_ratio`."""

    eps: float = 1e-3
    alphas: Any = 100
    n_jobs: int | None = None
    verbose: bool | int = False

    def _paths(self, features: Features, y: Any, l1_ratio: Any, **options: Any) -> list[Path]:
        if isinstance(self.alphas, Integral):
            options["n_lambdas"] = as_count("alphas", self.alphas)
            options["lambda_min_ratio"] = as_number("eps", self.eps, 0.0, 1.0, strict=True)
        else:
            options["lambdas"] = as_lambdas(self.alphas, "alphas")
        if np.size(l1_ratio) == 0:
            raise ValueError("l1_ratio must hold at least one value")
        return [lasso_path(features, y, l1_ratio=ratio, **options) for ratio in np.ravel(l1_ratio)]

    def _cross_validate(self, paths: Any, splits: Splits, score: Any = None) -> Tuning:
        threads = thread_count(self.n_jobs)
        return tune(cross_validate, paths, folds=splits, score=score, n_threads=threads)


def tune(method: Callable[..., Tuning], path: Any, **options: Any) -> Tuning:
    """Programs written for scikit-learn expect no warning that the best alpha ends the grid."""
    with silenced(GridWarning):
        return method(path, **options)


def over_folds(fold_losses: FloatArray) -> tuple[FloatArray, FloatArray]:
    """The mean and its standard error. In scikit-learn, folds of any size count alike."""
    return summarize(fold_losses, np.ones(len(fold_losses)))


def thread_count(n_jobs: int | None) -> int | None:
    return None if n_jobs is None else effective_n_jobs(n_jobs)
