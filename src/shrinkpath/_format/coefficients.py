"""The coefficients at L points, in whichever storage keeps them small."""

from shrinkpath._format.record import Codec, Entries, Entry, layout, optional
from shrinkpath._results.steps import StepCoefficients
from shrinkpath._solutions.coefficients import Coefficients, DenseCoefficients, SparseCoefficients
from shrinkpath._solutions.factored import FactoredCoefficients
from shrinkpath._solutions.generalized import GeneralizedCoefficients, MergingCoefficients

_L1_NORM = Entry("l1_norm", "variation")

# A subclass comes before its base.
STORAGES = {
    "generalized": layout(GeneralizedCoefficients, "values", _L1_NORM, optional("knots")),
    "dense": layout(DenseCoefficients, "values"),
    "sparse": layout(
        SparseCoefficients,
        Entry("indptr", "starts"),
        Entry("indices", "positions"),
        "values",
        Entry("shape", "point_shape"),
    ),
    "factored": layout(
        FactoredCoefficients,
        Entry("left", "loadings"),
        Entry("diagonal", "gains"),
        Entry("right", "coordinates"),
    ),
    "steps": layout(
        StepCoefficients,
        "features",
        "signs",
        Entry("totals", "levels"),
        Entry("step_sizes", "strides"),
    ),
    "chain": layout(
        MergingCoefficients,
        "lambdas",
        _L1_NORM,
        Entry("y", "unpenalized"),
        "weights",
        "fused_at",
        Entry("nodes", "node_of"),
    ),
}


def _write(store: Coefficients) -> Entries:
    for name, storage in STORAGES.items():
        if isinstance(store, storage.classes):
            return {"storage": name} | storage.write(store)
    raise TypeError(f"a result that holds a {type(store).__name__} cannot be saved; pickle it")


COEFFICIENTS = Codec(_write, lambda record: record.choose("storage", STORAGES).read(record))
