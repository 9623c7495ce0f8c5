"""`Moments`, fold by fold."""

from shrinkpath._data.moments.accumulator import Moments
from shrinkpath._data.moments.by_fold import MomentsByFold
from shrinkpath._data.moments.columns import ColumnMoments, CrossMoments
from shrinkpath._format.columns import read_columns, write_columns
from shrinkpath._format.record import Entries, Record


def write_moments(moments: Moments) -> Entries:
    gathered = moments._by_fold
    if gathered is None:
        return {"folds": []}
    folds = zip(gathered.labels, gathered.parts, strict=True)
    return {
        **write_columns(gathered.schema),
        "n_targets": gathered.n_targets,
        "targets": gathered.target_names,
        "has_yty": gathered.knows_residuals,
        "folds": [{"label": label} | _write_fold(part) for label, part in folds],
    }


def read_moments(record: Record) -> Moments:
    folds = record["folds"]
    if not folds:
        return Moments()
    gathered = MomentsByFold(
        schema=read_columns(record),
        n_targets=record.get("n_targets"),
        labels=tuple(fold.get("label") for fold in folds),
        parts=tuple(map(_read_fold, folds)),
        target_names=record.get("targets"),
        knows_residuals=record["has_yty"],
    )
    return Moments(_by_fold=gathered)


def _write_fold(part: CrossMoments) -> Entries:
    return {
        "n_rows": part.n_rows,
        "total_weight": part.total_weight,
        "shift": part.columns.shift,
        "shifted_mean": part.columns.shifted_mean,
        "min": part.columns.low,
        "max": part.columns.high,
        "fingerprint": part.columns.fingerprint,
        "variance": part.columns.variance,
        "covariance": part.covariance,
    }


def _read_fold(record: Record) -> CrossMoments:
    columns = ColumnMoments(
        shift=record["shift"],
        shifted_mean=record["shifted_mean"],
        low=record["min"],
        high=record["max"],
        fingerprint=record["fingerprint"],
        variance=record["variance"],
    )
    return CrossMoments(columns, record["covariance"], record["total_weight"], record["n_rows"])
