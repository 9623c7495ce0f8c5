"""From version 1 to version 2, dictionary to dictionary. Both are fixed, so this never changes.

Version 1 is a tree of {"class": name, "fields": {...}}. Nothing is recomputed: its classes stay
sorted, a categorical column's first level has no indicator, and Cox's intercept stays 0.
"""

from itertools import islice
from typing import Any

Node = dict[str, Any]

# The fields whose word has changed. Any other keeps its own.
_WORDS = {
    "column moments": {"low": "min", "high": "max"},
    "cox": {"stratum_labels": "strata"},
    "cox baseline": {
        "times": "event_times",
        "starts": "stratum_starts",
        "log_hazard": "log_cumulative_hazard",
    },
    "eeboost path": {"_step_effect": "step_effect"},
    "factored coefficients": {"loadings": "left", "gains": "diagonal", "coordinates": "right"},
    "generalized coefficients": {"variation": "l1_norm"},
    "generalized model": {"scale": "penalty_scale", "column_sd": "feature_sd"},
    "generalized path": {"_piece_df": "df_above"},
    "graph": {"strength": "weights"},
    "lars path": {"_events": "events"},
    "ledger": {"knows_residuals": "has_yty"},
    "merging coefficients": {"variation": "l1_norm", "unpenalized": "y", "node_of": "nodes"},
    "model": {"scale": "penalty_scale", "column_sd": "feature_sd"},
    "solutions": {"coefficients": "coef"},
    "sparse coefficients": {"starts": "indptr", "positions": "indices", "point_shape": "shape"},
    "stagewise path": {"_step_effect": "step_effect"},
    "step coefficients": {"levels": "totals", "strides": "step_sizes"},
}
_KINDS = {"fused fit": "generalized fit", "trend fit": "generalized fit"}
_STORAGES = {
    "dense coefficients": "dense",
    "sparse coefficients": "sparse",
    "factored coefficients": "factored",
    "step coefficients": "steps",
    "generalized coefficients": "generalized",
    "merging coefficients": "chain",
}


def upgrade(result: Node) -> Node:
    record: Node = {"kind": _KINDS.get(result["class"], result["class"])}
    for word, value in _entries(result).items():
        match word:
            case "path" | "best" | "one_se":
                record[word] = upgrade(value)
            case "_model":
                record |= _model(value)
            case "_solution" | "_solutions":
                record |= _solutions(value)
            case "_baseline" | "_saved_baseline":
                record |= _entries(value)
            case "_schema":
                record |= _columns(value)
            case "_ledger":
                record |= _moments(value)
            case _:
                record[word] = value
    return {"folds": []} | record if record["kind"] == "moments" else record


def _entries(node: Node) -> Node:
    """The fields that have a value, under their new words."""
    words = _WORDS.get(node["class"], {})
    present = {name: value for name, value in node["fields"].items() if value is not None}
    return {words.get(name, name): value for name, value in present.items()}


def _model(node: Node) -> Node:
    record = _entries(node)
    record |= _columns(record.pop("schema"))
    record["family"] = {"name": record["family"]["class"]} | _entries(record["family"])
    record["index_name"] = "step" if record.pop("by_step") else "lambda"
    if "graph" in record:
        record["graph"] = _entries(record["graph"])
    return record


def _solutions(node: Node) -> Node:
    record = _entries(node)
    record["coef"] = {"storage": _STORAGES[record["coef"]["class"]]} | _entries(record["coef"])
    return record


def _columns(node: Node) -> Node:
    """Version 1 named the features, where version 2 names the columns that they come from."""
    record = _entries(node)
    factors = [_entries(factor) for factor in record.pop("factors")]
    if "_names" not in record:
        return record
    features = iter(record.pop("_names"))
    columns: list[str] = []
    for factor in factors:
        columns += islice(features, factor["position"] - len(columns))
        columns.append(factor.pop("name"))
        factor["has_indicator"] = [place > 0 for place in range(len(factor["levels"]))]
        for _ in factor["levels"][1:]:
            next(features)
    return record | {"columns": [*columns, *features], "categorical": factors}


def _moments(node: Node) -> Node:
    record = _entries(node)
    record |= _columns(record.pop("schema"))
    record["folds"] = []
    for label, part in zip(record.pop("labels"), record.pop("parts"), strict=True):
        fold = _entries(part)
        fold |= _entries(fold.pop("columns"))
        record["folds"].append({"label": label} | fold)
    return record
