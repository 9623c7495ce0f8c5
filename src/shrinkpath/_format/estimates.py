"""The results that are no regression: a graphical model, and shrunken means."""

from shrinkpath._format.columns import read_columns, write_columns
from shrinkpath._format.record import Entries, Record
from shrinkpath._results.graphical import GraphicalFit
from shrinkpath._results.shrinkage import Shrinkage


def write_graphical_fit(fit: GraphicalFit) -> Entries:
    return {
        **write_columns(fit._schema),
        "lam": fit.lam,
        "precision": fit.precision,
        "covariance": fit.covariance,
        "mean": fit.mean,
        "duality_gap": fit.duality_gap,
        "kkt": fit.kkt,
        "converged": fit.converged,
    }


def read_graphical_fit(record: Record) -> GraphicalFit:
    return GraphicalFit(
        _schema=read_columns(record),
        lam=record["lam"],
        precision=record["precision"],
        covariance=record["covariance"],
        mean=record["mean"],
        duality_gap=record["duality_gap"],
        kkt=record["kkt"],
        converged=record["converged"],
    )


def write_shrinkage(shrinkage: Shrinkage) -> Entries:
    return {
        "estimate": shrinkage.estimate,
        "factor": shrinkage.factor,
        "observed": shrinkage.observed,
        "target": shrinkage.target,
        "variance": shrinkage.variance,
    }


def read_shrinkage(record: Record) -> Shrinkage:
    return Shrinkage(
        estimate=record["estimate"],
        factor=record["factor"],
        observed=record["observed"],
        target=record["target"],
        variance=record["variance"],
    )
