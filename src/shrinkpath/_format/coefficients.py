"""The coefficients at L points, in whichever storage keeps them small."""

from shrinkpath._format.record import Entries, Fields, Record
from shrinkpath._results.steps import StepCoefficients
from shrinkpath._solutions.coefficients import Coefficients, DenseCoefficients, SparseCoefficients
from shrinkpath._solutions.factored import FactoredCoefficients
from shrinkpath._solutions.generalized import GeneralizedCoefficients, MergingCoefficients

# A subclass comes before its base.
STORAGES: dict[str, tuple[type[Coefficients], Fields]] = {
    "generalized": (
        GeneralizedCoefficients,
        Fields(values="values", l1_norm="variation", knots="knots", optional=["knots"]),
    ),
    "dense": (DenseCoefficients, Fields(values="values")),
    "sparse": (
        SparseCoefficients,
        Fields(indptr="starts", indices="positions", values="values", shape="point_shape"),
    ),
    "factored": (
        FactoredCoefficients,
        Fields(left="loadings", diagonal="gains", right="coordinates"),
    ),
    "steps": (
        StepCoefficients,
        Fields(features="features", signs="signs", totals="levels", step_sizes="strides"),
    ),
    "chain": (
        MergingCoefficients,
        Fields(
            lambdas="lambdas",
            l1_norm="variation",
            y="unpenalized",
            weights="weights",
            fused_at="fused_at",
            nodes="node_of",
        ),
    ),
}


def write_coefficients(store: Coefficients) -> Entries:
    for name, (kind, fields) in STORAGES.items():
        if isinstance(store, kind):
            return {"storage": name} | fields.write(store)
    raise TypeError(f"a result that holds a {type(store).__name__} cannot be saved; pickle it")


def read_coefficients(record: Record) -> Coefficients:
    kind, fields = record.choose("storage", STORAGES)
    return kind(**fields.read(record))
