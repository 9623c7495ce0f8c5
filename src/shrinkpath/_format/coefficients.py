"""The coefficients at L points, in whichever storage keeps them small."""

from collections.abc import Callable

from shrinkpath._format.record import Entries, Record
from shrinkpath._results.coefficients import Coefficients, DenseCoefficients, SparseCoefficients
from shrinkpath._results.factored import FactoredCoefficients
from shrinkpath._results.generalized_coefficients import (
    GeneralizedCoefficients,
    MergingCoefficients,
)
from shrinkpath._results.steps import StepCoefficients


def write_coefficients(store: Coefficients) -> Entries:
    match store:
        case GeneralizedCoefficients():
            return {
                "storage": "generalized",
                "values": store.values,
                "l1_norm": store.variation,
                "knots": store.knots,
            }
        case DenseCoefficients():
            return {"storage": "dense", "values": store.values}
        case SparseCoefficients():
            return {
                "storage": "sparse",
                "indptr": store.starts,
                "indices": store.positions,
                "values": store.values,
                "shape": store.point_shape,
            }
        case FactoredCoefficients():
            return {
                "storage": "factored",
                "left": store.loadings,
                "diagonal": store.gains,
                "right": store.coordinates,
            }
        case StepCoefficients():
            return {
                "storage": "steps",
                "features": store.features,
                "signs": store.signs,
                "totals": store.levels,
                "step_sizes": store.strides,
            }
        case MergingCoefficients():
            return {
                "storage": "chain",
                "lambdas": store.lambdas,
                "l1_norm": store.variation,
                "y": store.unpenalized,
                "weights": store.weights,
                "fused_at": store.fused_at,
                "nodes": store.node_of,
            }
    raise TypeError(f"a result that holds a {type(store).__name__} cannot be saved; pickle it")


def read_coefficients(record: Record) -> Coefficients:
    return record.choose("storage", STORAGES)(record)


def _read_generalized(record: Record) -> Coefficients:
    return GeneralizedCoefficients(record["values"], record["l1_norm"], record.get("knots"))


def _read_dense(record: Record) -> Coefficients:
    return DenseCoefficients(record["values"])


def _read_sparse(record: Record) -> Coefficients:
    return SparseCoefficients(
        starts=record["indptr"],
        positions=record["indices"],
        values=record["values"],
        point_shape=record["shape"],
    )


def _read_factored(record: Record) -> Coefficients:
    return FactoredCoefficients(
        loadings=record["left"], gains=record["diagonal"], coordinates=record["right"]
    )


def _read_steps(record: Record) -> Coefficients:
    return StepCoefficients(
        features=record["features"],
        signs=record["signs"],
        levels=record["totals"],
        strides=record["step_sizes"],
    )


def _read_chain(record: Record) -> Coefficients:
    return MergingCoefficients(
        lambdas=record["lambdas"],
        variation=record["l1_norm"],
        unpenalized=record["y"],
        weights=record["weights"],
        fused_at=record["fused_at"],
        node_of=record["nodes"],
    )


STORAGES: dict[str, Callable[[Record], Coefficients]] = {
    "dense": _read_dense,
    "sparse": _read_sparse,
    "factored": _read_factored,
    "steps": _read_steps,
    "generalized": _read_generalized,
    "chain": _read_chain,
}
