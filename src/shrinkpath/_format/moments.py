"""`Moments`, fold by fold."""

from shrinkpath._data.moments.accumulator import Moments
from shrinkpath._data.moments.by_fold import MomentsByFold
from shrinkpath._data.moments.columns import ColumnMoments, CrossMoments
from shrinkpath._format.columns import COLUMNS
from shrinkpath._format.record import Codec, Entries, Entry, Record, inline, layout

_COLUMN_MOMENTS = layout(
    ColumnMoments,
    "shift",
    "shifted_mean",
    Entry("min", "low"),
    Entry("max", "high"),
    "fingerprint",
    "variance",
)
_FOLD = layout(
    CrossMoments, "n_rows", "total_weight", inline("columns", _COLUMN_MOMENTS), "covariance"
)


def _write(moments: Moments) -> Entries:
    gathered = moments._by_fold
    if gathered is None:
        return {"folds": []}
    folds = zip(gathered.labels, gathered.parts, strict=True)
    return {
        **COLUMNS.write(gathered.schema),
        "n_targets": gathered.n_targets,
        "targets": gathered.target_names,
        "has_yty": gathered.knows_residuals,
        "folds": [{"label": label} | _FOLD.write(part) for label, part in folds],
    }


def _read(record: Record) -> Moments:
    folds = record["folds"]
    if not folds:
        return Moments()
    gathered = MomentsByFold(
        schema=COLUMNS.read(record),
        n_targets=record.get("n_targets"),
        labels=tuple(fold.get("label") for fold in folds),
        parts=tuple(map(_FOLD.read, folds)),
        target_names=record.get("targets"),
        knows_residuals=record["has_yty"],
    )
    return Moments(_by_fold=gathered)


MOMENTS = Codec(_write, _read, (Moments,))
