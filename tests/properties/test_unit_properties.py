"""In any units that float64 can hold, a path is that of the tame problem, or it is refused."""

import re

import numpy as np
import pytest

import shrinkpath as sp

SHORT = {"n_lambdas": 4}
METHODS = [
    (sp.lasso_path, "X", SHORT),
    (sp.lasso_path, "X", SHORT | {"standardize": False}),
    (sp.ridge_path, "X", SHORT),
    (sp.lars_path, "X", {}),
    (sp.lars_path, "X", {"standardize": False}),
    (sp.stagewise_path, "X", {"n_steps": 20}),
    (sp.marginal_path, "X", {}),
    *(
        (function, names, options)
        for options in (SHORT, {"exact": True})
        for function, names in [
            (sp.fused_lasso_path, ""),
            (sp.fused_lasso_path, "X"),
            (sp.trend_filter_path, "x"),
            (sp.generalized_lasso_path, "D"),
            (sp.generalized_lasso_path, "DX"),
        ]
    ),
]


@pytest.mark.cases(60)
def test_any_units(draw):
    (function, names, options), rng, n = draw.pick(*METHODS), draw.rng, 9
    p = draw.pick(4, 12) if "X" in names else n
    shapes = {"X": (n, p), "D": (draw.pick(3, 13), p), "x": n, "y": n, "sample_weight": n}
    tame = {name: rng.uniform(0.1, 1, shapes[name]) for name in (*names, "y", "sample_weight")}
    if function is sp.trend_filter_path:
        options = options | {"order": draw.pick(1, 3)}
    reach = draw.pick(60, 150, 400, 1000)
    unit = {name: 2.0 ** int(rng.integers(-reach, reach) * draw.chance(0.6)) for name in tame}
    wild = {name: values * unit[name] for name, values in tame.items()}
    try:
        path = function(**wild, **options)
    except ValueError as error:
        assert reach > 60 and re.match(rf"({'|'.join(wild)})\b", str(error))
        return
    expected = function(**tame, **options).predict(tame.get("X"))
    np.testing.assert_allclose(path.predict(wild.get("X")) / unit["y"], expected, atol=1e-7)
