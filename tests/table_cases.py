"""Tables with categorical columns, in each library."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa


def to_arrow(frame):
    """A pandas categorical declares its order; in Arrow only an ordered dictionary does."""
    declared = frame.select_dtypes("category")
    frame = frame.assign(**{name: declared[name].cat.as_ordered() for name in declared})
    return pa.Table.from_pandas(frame, preserve_index=False)


def to_polars(frame):
    def column(values):
        is_declared = values.dtype == "category"
        dtype = pl.Enum(values.cat.categories.tolist()) if is_declared else None
        return pl.Series([None if pd.isna(value) else value for value in values], dtype=dtype)

    return pl.DataFrame({name: column(frame[name]) for name in frame})


LIBRARIES = {
    "pandas": lambda frame: frame,
    "polars": to_polars,
    "arrow": to_arrow,
    "arrow_backed": lambda frame: to_arrow(frame).to_pandas(types_mapper=pd.ArrowDtype),
}


def patients(rng, n=150):
    """A frame and its linear predictor."""
    frame = pd.DataFrame(
        {
            "age": rng.normal(50, 10, n),
            "arm": rng.choice(["high", "low", "placebo"], n),
            "sex": rng.choice(["f", "m"], n),
            "site": rng.choice(list("abcde"), n, p=[0.3, 0.25, 0.2, 0.15, 0.1]),
            "dose": rng.normal(size=n),
        }
    )
    effects = 1.0 * (frame["arm"] == "high") - (frame["site"] == "a") + (frame["sex"] == "m") / 2
    return frame, ((frame["age"] - 50) / 20 + effects).to_numpy()


def response(rng, family, eta):
    noisy = eta + rng.logistic(size=len(eta))
    return {
        "gaussian": noisy,
        "binomial": noisy > 0,
        "multinomial": np.digitize(noisy, [-0.7, 0.7]),
        "poisson": rng.poisson(np.exp(eta / 2)),
        "cox": np.column_stack([rng.exponential(np.exp(-eta)), rng.random(len(eta)) < 0.8]),
    }[family]


def treatment_matrix(frame):
    """R's model matrix, without its intercept."""
    return pd.get_dummies(frame, prefix_sep="=", drop_first=True, dtype=float)


def named(fit, values=None):
    return pd.Series(fit.coef if values is None else values, fit.feature_names)
