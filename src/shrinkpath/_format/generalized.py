"""The fits and paths of the fused lasso, trend filtering and the generalized lasso."""

from shrinkpath._format.models import read_model, read_solutions, write_fit, write_path
from shrinkpath._format.record import Entries, Record
from shrinkpath._input.graphs import Graph
from shrinkpath._results.generalized import (
    GeneralizedFit,
    GeneralizedModel,
    GeneralizedPath,
    make_fit,
)


def write_generalized_fit(fit: GeneralizedFit) -> Entries:
    return write_fit(fit) | _write_structure(fit._model)


def read_generalized_fit(record: Record) -> GeneralizedFit:
    return make_fit(_read_model(record), read_solutions(record), None)


def write_generalized_path(path: GeneralizedPath) -> Entries:
    return write_path(path) | _write_structure(path._model) | {"df_above": path._piece_df}


def read_generalized_path(record: Record) -> GeneralizedPath:
    model, solutions = _read_model(record), read_solutions(record)
    return GeneralizedPath(model, solutions, None, _piece_df=record.get("df_above"))


def _write_structure(model: GeneralizedModel) -> Entries:
    return {
        "shape": model.shape,
        "is_signal": model.is_signal,
        "graph": None if model.graph is None else _write_graph(model.graph),
        "order": model.order,
        "x": model.x,
    }


def _read_model(record: Record) -> GeneralizedModel:
    graph = record.get("graph")
    return GeneralizedModel(
        **vars(read_model(record)),
        shape=record["shape"],
        is_signal=record["is_signal"],
        graph=None if graph is None else _read_graph(graph),
        order=record.get("order"),
        x=record.get("x"),
    )


def _write_graph(graph: Graph) -> Entries:
    return {"shape": graph.shape, "edges": graph.edges, "weights": graph.strength}


def _read_graph(record: Record) -> Graph:
    return Graph(shape=record["shape"], edges=record.get("edges"), strength=record.get("weights"))
