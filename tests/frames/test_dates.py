import datetime

import matplotlib.dates
import narwhals as nw
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_allclose, assert_array_equal

import shrinkpath as sp

DAYS = np.r_[0:20, 50:70]
DATES = pd.Timestamp("2021-03-01") + pd.to_timedelta(DAYS, "D")
BENT = np.abs(DAYS - 10.0)
FORMS = {
    "index": lambda dates: dates,
    "series": pd.Series,
    "periods": lambda dates: dates.to_period("D"),
    "numpy": lambda dates: dates.to_numpy().astype("datetime64[D]"),
    "dates": lambda dates: list(dates.date),
    "timestamps": list,
    "polars": lambda dates: pl.Series(list(dates.date)),
    "polars_times": lambda dates: pl.Series(list(dates.to_pydatetime())),
    "arrow": pa.array,
    "arrow_backed": lambda dates: pd.Series(dates).astype("timestamp[us][pyarrow]"),
}
ZONED = {
    "index": lambda dates: dates,
    "objects": lambda dates: list(dates.to_pydatetime()),
    "polars": lambda dates: pl.from_arrow(pa.array(dates)),
    "arrow": pa.array,
}


def test_a_line_with_a_gap_has_no_knots():
    y = pd.Series(2.0 * DAYS, DATES)
    for call in (sp.trend_filter_path, lambda y: sp.trend_filter(y, 0.1)):
        with pytest.raises(ValueError, match=r"x=y\.index.*y\.to_numpy\(\)"):
            call(y)
    for index in (DATES.date, DATES - DATES[0], DATES.to_period("D"), DATES.tz_localize("UTC")):
        with pytest.raises(ValueError, match="unevenly spaced"):
            sp.trend_filter(y.set_axis(index), 0.1)
    assert len(sp.trend_filter(y, 0.1, x=y.index).knots) == 0
    assert len(sp.trend_filter(y.to_numpy(), 0.1).knots) > 0


@pytest.mark.parametrize("form", FORMS.values(), ids=list(FORMS))
def test_dates_are_measured_in_days(form):
    fit, expected = sp.trend_filter(BENT, 0.1, x=form(DATES)), sp.trend_filter(BENT, 0.1, x=DAYS)
    assert_array_equal(fit.coef, expected.coef)
    assert_array_equal(fit.knots, DATES[np.isin(DAYS, expected.knots)])
    later = DATES + pd.Timedelta(days=25)
    assert_allclose(fit.predict(form(later)), expected.predict(DAYS + 25))
    assert_allclose(fit.predict(datetime.date(2021, 3, 31)), expected.predict(30))
    assert_allclose(fit.predict(fit.knots), expected.predict(expected.knots))
    for library in ("pandas", "polars", "pyarrow"):
        assert nw.from_native(fit.to_frame(library=library))["x"].to_list() == list(DATES)


@pytest.mark.parametrize("form", ZONED.values(), ids=list(ZONED))
def test_times_with_a_zone_are_instants(form):
    times = DATES.tz_localize("UTC").tz_convert("Europe/Paris")
    fit = sp.trend_filter(BENT, 0.1, x=form(times))
    assert_array_equal(fit.coef, sp.trend_filter(BENT, 0.1, x=DAYS).coef)
    assert_allclose(fit.predict(times.tz_convert("Asia/Tokyo")), fit.coef)
    assert times[10] in list(fit.knots)
    assert fit.to_frame()["x"].tolist() == times.tolist()
    with pytest.raises(ValueError, match="must have a time zone"):
        fit.predict(DATES)


def test_durations_and_close_times_keep_their_digits():
    expected = sp.trend_filter(BENT, 0.1, x=DAYS).coef
    assert_array_equal(sp.trend_filter(BENT, 0.1, x=DATES - DATES[0]).coef, expected)
    assert_array_equal(
        sp.trend_filter(BENT, 0.1, x=pl.Series(DAYS * 86400000).cast(pl.Duration("ms"))).coef,
        expected,
    )
    close = DATES[0] + pd.to_timedelta(DAYS, "ms")
    assert_allclose(sp.trend_filter(BENT, 0.1 / 864e5, x=close).coef, expected, atol=1e-9)


@pytest.mark.parametrize(
    "index",
    [
        pd.date_range("2021-03-01", periods=40, freq="h"),
        pd.date_range("2021-03-01", periods=40, tz="Europe/Paris"),
        pd.period_range("2021-03", periods=40, freq="M"),
    ],
    ids=["hours", "daylight_saving", "months"],
)
def test_evenly_spaced_dates_need_no_x(index):
    fit = sp.trend_filter(pd.Series(BENT, index), 0.1)
    assert_array_equal(fit.coef, sp.trend_filter(BENT, 0.1).coef)


@pytest.mark.parametrize("index", [DATES, pd.Index(DAYS), pd.Index([f"$a_{k}" for k in DAYS])])
def test_an_index_reaches_tables_and_plots(index):
    path = sp.fused_lasso_path(pd.Series(BENT, index.rename("when")), lambdas=[2, 1])
    assert path[0].to_frame()["when"].tolist() == index.tolist()
    assert path.to_frame(zeros=True)["when"].tolist() == 2 * index.tolist()
    ax = path[0].plot(ax=Figure().subplots())
    ax.figure.draw_without_rendering()
    assert ax.get_xlabel() == "when"
    if index.dtype.kind in "iM":
        expected = matplotlib.dates.date2num(index) if index is DATES else DAYS
        assert_array_equal(ax.lines[-1].get_xydata()[:, 0], expected)
    else:
        assert ax.get_xticklabels()[-1].get_text() == index[-1]


@pytest.mark.parametrize("make", [pd.DataFrame, pl.DataFrame, pa.table])
def test_a_frame_of_several_series_is_no_image(make):
    with pytest.raises(ValueError, match="frame of 2 columns"):
        sp.fused_lasso(make({"a": BENT, "b": BENT}), 1.0)
    assert_array_equal(
        sp.fused_lasso(make({"a": BENT}), 1).coef[:, 0], sp.fused_lasso(BENT, 1).coef
    )


def test_dates_and_numbers_are_not_mixed():
    with pytest.raises(TypeError, match="must hold dates"):
        sp.trend_filter(BENT, 0.1, x=DATES).predict([3.0])
    with pytest.raises(TypeError, match=r"x=y.index"):
        sp.trend_filter(BENT, 0.1).predict(DATES)
    for missing in (DATES.where(DAYS != 3), [*DATES.date[:3], None, *DATES.date[4:]]):
        with pytest.raises(ValueError, match=r"x must.*row 3"):
            sp.trend_filter(BENT, 0.1, x=missing)
