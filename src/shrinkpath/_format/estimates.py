"""The results that are no regression: a graphical model, and shrunken means."""

from shrinkpath._format.columns import read_columns, write_columns
from shrinkpath._format.record import Entries, Fields, Record
from shrinkpath._results.graphical import GraphicalFit
from shrinkpath._results.shrinkage import Shrinkage

_GRAPHICAL_FIT = Fields(
    lam="lam",
    precision="precision",
    covariance="covariance",
    mean="mean",
    duality_gap="duality_gap",
    kkt="kkt",
    converged="converged",
)
SHRINKAGE = Fields(
    estimate="estimate", factor="factor", observed="observed", target="target", variance="variance"
)


def write_graphical_fit(fit: GraphicalFit) -> Entries:
    return write_columns(fit._schema) | _GRAPHICAL_FIT.write(fit)


def read_graphical_fit(record: Record) -> GraphicalFit:
    return GraphicalFit(_schema=read_columns(record), **_GRAPHICAL_FIT.read(record))


def read_shrinkage(record: Record) -> Shrinkage:
    return Shrinkage(**SHRINKAGE.read(record))
