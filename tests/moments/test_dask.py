import logging
import os
from concurrent.futures import ThreadPoolExecutor

import dask
import dask.array as da
import dask.dataframe as dd
import distributed
import numpy as np
import pandas as pd
import pytest
from moment_cases import (
    METHODS,
    assert_close,
    assert_same_path,
    assert_same_tuning,
    quietly,
    regression,
)

import shrinkpath as sp
from shrinkpath._data.moments import chunks

TIME_LIMIT = 60


@pytest.fixture(autouse=True)
def no_threads():
    with dask.config.set(scheduler="synchronous"):
        yield


def assert_same_with_folds(found, expected, **options):
    assert_same_path(found, expected)
    tunings = [quietly(sp.cross_validate, path, **options) for path in (found, expected)]
    assert_same_tuning(*tunings)


@pytest.mark.parametrize("method", METHODS.values(), ids=METHODS)
def test_arrays_that_are_chunked_unlike_each_other(method, rng):
    X, y = regression(mean=1e6)
    weights = rng.integers(0, 3, len(y)) * (np.arange(len(y)) >= 90)
    lazy = da.from_array(X, (90, 3)), da.from_array(y, 250)
    found, expected = method(*lazy, sample_weight=weights), method(X, y, sample_weight=weights)
    assert_same_with_folds(found, expected, folds=4, seed=3)


def test_fold_labels_an_offset_and_unknown_lengths(rng):
    X, y = regression()
    offset, folds, kept = rng.normal(size=600), rng.integers(5, size=600), np.arange(600) % 7 > 0
    lazy_x, lazy_y = (da.from_array(a, 100)[da.from_array(kept, 100)] for a in (X, y))
    found = sp.lasso_path(lazy_x, lazy_y, offset=da.from_array(offset[kept], 77))
    expected = sp.lasso_path(X[kept], y[kept], offset=offset[kept])
    assert_same_with_folds(found, expected, folds=folds[kept])
    with pytest.raises(ValueError, match="offset is required"):
        found.predict(X)


def test_as_many_partitions_cut_elsewhere(rng):
    X, y = regression()
    weights, folds = rng.random(600), np.arange(600) % 3

    def lazy(values, *cuts):
        whole = (pd.DataFrame if values.ndim == 2 else pd.Series)(values)
        return dd.from_pandas(whole, 1).repartition(divisions=[0, *cuts, 599])

    lazy_x, expected = lazy(X, 200, 400), sp.ridge_path(X, y, sample_weight=weights)
    for cuts in [(200, 400), (50, 500)]:
        found = sp.ridge_path(lazy_x, lazy(y, *cuts), sample_weight=lazy(weights, *cuts))
        assert_same_path(found, expected)
        assert_same_tuning(
            quietly(sp.cross_validate, found, folds=lazy(folds, 200, 401)),
            quietly(sp.cross_validate, expected, folds=folds),
        )
    moments = sp.Moments().update(lazy_x, da.from_array(y, ((100, 100, 400),)))
    assert_same_path(sp.ridge_path(moments), sp.ridge_path(X, y))
    with pytest.raises(ValueError, match=r"y must have one value per row \(600\)"):
        sp.ridge_path(lazy_x, da.from_array(y[1:], 200))


def test_frames_with_categories_and_an_empty_partition():
    X, y = regression(mean=1e6)
    table = pd.DataFrame(X, columns=list("abcdefgh"))
    table = table.assign(town=np.repeat(list("zxy"), 200), y=y, part=np.arange(600) // 100)
    lazy, table = dd.from_pandas(table, 6), table[table["part"] != 2]
    lazy, columns = lazy[lazy["part"] != 2], ["a", "town", "b", "c"]
    with pytest.raises(TypeError, match=r"'town'.*categorize"):
        sp.lasso_path(lazy[columns], lazy["y"])
    lazy = lazy.categorize(["town"])
    expected = sp.lasso_path(table[columns], table["y"])
    for response in (lazy["y"], table["y"], lazy["y"].repartition(npartitions=2)):
        found = sp.lasso_path(lazy[columns], response)
        assert found.feature_names == expected.feature_names
        assert_same_with_folds(found, expected)
    assert_same_tuning(
        quietly(sp.cross_validate, found, folds=lazy["part"]),
        quietly(sp.cross_validate, expected, folds=table["part"]),
    )


@pytest.mark.parametrize("as_frame", [False, True])
def test_one_pass_for_a_path_and_one_more_for_its_folds(as_frame):
    X, y = regression()
    reads, table = [], np.column_stack([X, y])

    def read(k):
        reads.append(k)
        return (pd.DataFrame if as_frame else np.array)(table[100 * k : 100 * k + 100])

    if as_frame:
        lazy = dd.from_map(read, range(6), meta=pd.DataFrame(table[:0]))
        lazy_x, lazy_y = lazy[list(range(8))], lazy[8]
    else:
        lazy = da.vstack(
            [da.from_delayed(dask.delayed(read)(k), (100, 9), float) for k in range(6)]
        )
        lazy_x, lazy_y = lazy[:, :8], lazy[:, 8]
    with pytest.raises(ValueError, match="l1_ratio"):
        sp.lasso_path(lazy_x, lazy_y, l1_ratio=2)
    path = sp.lasso_path(lazy_x, lazy_y)
    path.at(0.123), quietly(sp.information_criterion, path)
    assert len(reads) == 6
    quietly(sp.cross_validate, [path, path])
    assert len(reads) == 12
    moments = sp.Moments().update(lazy_x, lazy_y, fold=lazy_y > 0)
    assert (len(reads), moments.folds) == (18, (False, True))
    table[5, 5] += 1
    with pytest.raises(ValueError, match="has changed"):
        sp.cross_validate(path)


def test_very_many_rows_are_dealt_evenly_within_chunks(monkeypatch):
    monkeypatch.setattr(chunks, "_MOST_ROWS_DEALT_AT_ONCE", 10)
    X, y = regression()
    data = sp.ridge_path(da.from_array(X, (7, 8)), y)._problem.data
    first, again, other = ([f.test for f in data.folds(10, None, s)] for s in (0, 0, 1))
    assert [part.n_rows for part in first] == [60] * 10
    assert_close(first[0].covariance, again[0].covariance)
    assert not np.allclose(first[0].covariance, other[0].covariance)


def test_bad_input_is_refused():
    X, y = regression()
    lazy, holed = da.from_array(X, (100, 8)), X.copy()
    holed[207, 2] = np.inf
    path = sp.ridge_path(lazy, y)
    for call, message in [
        (lambda: sp.lasso_path(da.from_array(holed, 100), y), "chunk 2.*row 7, column 2"),
        (lambda: sp.lasso_path(lazy, y[1:]), "y must have one value per row"),
        (lambda: sp.lasso_path(lazy, da.from_array(y[1:], 100)), "y must have one value per row"),
        (lambda: sp.lasso_path(lazy), "y must be an array"),
        (lambda: sp.lasso_path(lazy[:, 0], y), "two-dimensional"),
        (lambda: sp.lasso_path(lazy, y, sample_weight=0 * y), "zero in every row"),
        (lambda: sp.lasso_path(lazy, y > 0, family="binomial"), "needs the rows"),
        (lambda: sp.lasso_path(da.zeros((9, 10**6)), y[:9]), "takes 8,000 GB"),
        (lambda: sp.cross_validate(path, folds=[([0], [1])]), "count or one label per row"),
        (lambda: sp.cross_validate(path, folds=601), "more than the 600 rows"),
    ]:
        with pytest.raises((ValueError, TypeError), match=message):
            call()


@pytest.fixture(scope="module")
def client(tmp_path_factory):
    loopback = {"dashboard": False, "dashboard_address": "127.0.0.1:0"}
    with (
        distributed.LocalCluster(
            n_workers=2,
            threads_per_worker=1,
            host="127.0.0.1",
            dashboard_address=None,
            scheduler_kwargs=loopback,
            local_directory=str(tmp_path_factory.mktemp("workers")),
            death_timeout=TIME_LIMIT,
            silence_logs=logging.CRITICAL,
        ) as cluster,
        distributed.Client(cluster, timeout=TIME_LIMIT) as client,
    ):
        client.wait_for_workers(2, timeout=TIME_LIMIT)
        yield client


@pytest.mark.parametrize("loses_a_worker", [False, True])
def test_on_a_cluster_of_two_processes(client, loses_a_worker, tmp_path):
    X, y = regression(n=1200, mean=1e6)
    death = tmp_path / "death"

    def read(block, block_id=None):
        (tmp_path / f"{os.getpid()}.pid").touch()
        if loses_a_worker and block_id[0] == 7 and not death.exists():
            death.write_text(str(os.getpid()))
            os._exit(1)
        return block

    lazy = da.from_array(X, (100, 8)).map_blocks(read, meta=X[:0]), da.from_array(y, 100)
    expected = sp.lasso_path(X, y)
    # Closing the client ends a computation that has outlived the limit.
    with dask.config.set(scheduler="distributed"):
        pool = ThreadPoolExecutor(1)
        job = pool.submit(lambda: assert_same_with_folds(sp.lasso_path(*lazy), expected))
        pool.shutdown(wait=False)
        job.result(TIME_LIMIT)
    client.wait_for_workers(2, timeout=TIME_LIMIT)
    readers = {int(file.stem) for file in tmp_path.glob("*.pid")}
    assert len(readers) >= 2 and os.getpid() not in readers
    if loses_a_worker:
        assert int(death.read_text()) not in client.run(os.getpid).values()
