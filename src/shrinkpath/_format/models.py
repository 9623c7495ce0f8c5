"""What every fit and path holds: a model, and its solutions. A fit has one point."""

from shrinkpath._format.coefficients import read_coefficients, write_coefficients
from shrinkpath._format.columns import read_columns, write_columns
from shrinkpath._format.families import read_family, write_family
from shrinkpath._format.record import Entries, Record
from shrinkpath._results.fit import Fit
from shrinkpath._results.model import Model
from shrinkpath._results.path import Path
from shrinkpath._solutions.solutions import Solutions


def write_fit(fit: Fit) -> Entries:
    return _write_model(fit._model) | _write_solutions(fit._with_df)


def write_path(path: Path) -> Entries:
    """A loaded path has no data to compute df from, so that is done now."""
    return _write_model(path._model) | _write_solutions(path._solutions) | {"df": path._df}


def _write_model(model: Model) -> Entries:
    return {
        "method": model.method,
        "family": write_family(model.family),
        **write_columns(model.schema),
        "has_intercept": model.has_intercept,
        "has_offset": model.has_offset,
        "penalty_scale": model.scale,
        "penalty_factor": model.penalty_factor,
        "is_bounded": model.is_bounded,
        "feature_sd": model.column_sd,
        "index_name": model.index_name,
        "piecewise_linear": model.piecewise_linear,
    }


def read_model(record: Record) -> Model:
    return Model(
        method=record["method"],
        family=read_family(record["family"]),
        schema=read_columns(record),
        has_intercept=record["has_intercept"],
        has_offset=record["has_offset"],
        scale=record["penalty_scale"],
        penalty_factor=record.get("penalty_factor"),
        is_bounded=record.get("is_bounded"),
        column_sd=record.get("feature_sd"),
        by_step=record.choose("index_name", {"lambda": False, "step": True}),
        piecewise_linear=record["piecewise_linear"],
    )


def _write_solutions(solutions: Solutions) -> Entries:
    return {
        "index": solutions.index,
        "coef": write_coefficients(solutions.coefficients),
        "intercept": solutions.intercept,
        "deviance_ratio": solutions.deviance_ratio,
        "kkt": solutions.kkt,
        "converged": solutions.converged,
        "df": solutions.df,
        "stop_reason": solutions.stop_reason,
        "separated": solutions.separated,
    }


def read_solutions(record: Record) -> Solutions:
    return Solutions(
        index=record["index"],
        coefficients=read_coefficients(record["coef"]),
        intercept=record["intercept"],
        deviance_ratio=record["deviance_ratio"],
        kkt=record["kkt"],
        converged=record["converged"],
        df=record["df"],
        stop_reason=record.get("stop_reason"),
        separated=record["separated"],
    )
