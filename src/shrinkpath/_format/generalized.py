"""The fits and paths of the fused lasso, trend filtering and the generalized lasso."""

from shrinkpath._format.models import read_model, read_solutions, write_fit, write_path
from shrinkpath._format.record import Entries, Record
from shrinkpath._input.dates import Dates
from shrinkpath._input.graphs import Graph
from shrinkpath._input.signal_axis import SignalIndex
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
    model = _read_model(record)
    solutions = read_solutions(record)
    return GeneralizedPath(model, solutions, None, _piece_df=record.get("df_above"))


def _write_structure(model: GeneralizedModel) -> Entries:
    return {
        "shape": model.shape,
        "is_signal": model.is_signal,
        "graph": None if model.graph is None else _write_graph(model.graph),
        "order": model.order,
        "x": model.x,
        "dates": None if model.dates is None else _write_dates(model.dates),
        "signal_index": None if model.signal_index is None else _write_index(model.signal_index),
    }


def _read_model(record: Record) -> GeneralizedModel:
    graph, dates, index = map(record.get, ("graph", "dates", "signal_index"))
    return GeneralizedModel(
        **vars(read_model(record)),
        shape=record["shape"],
        is_signal=record["is_signal"],
        graph=None if graph is None else _read_graph(graph),
        order=record.get("order"),
        x=record.get("x"),
        dates=None if dates is None else _read_dates(dates),
        signal_index=None if index is None else _read_index(index),
    )


def _write_dates(dates: Dates) -> Entries:
    return {"values": dates.values, "time_zone": dates.zone}


def _read_dates(record: Record) -> Dates:
    return Dates(record["values"], record.get("time_zone"))


def _write_index(index: SignalIndex) -> Entries:
    if isinstance(index.labels, Dates):
        return {"title": index.name, "dates": _write_dates(index.labels)}
    return {"title": index.name, "labels": index.labels}


def _read_index(record: Record) -> SignalIndex:
    dates = record.get("dates")
    labels = record["labels"] if dates is None else _read_dates(dates)
    return SignalIndex(record.get("title"), labels)


def _write_graph(graph: Graph) -> Entries:
    return {"shape": graph.shape, "edges": graph.edges, "weights": graph.strength}


def _read_graph(record: Record) -> Graph:
    return Graph(shape=record["shape"], edges=record.get("edges"), strength=record.get("weights"))
