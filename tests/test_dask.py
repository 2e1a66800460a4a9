"""On a real cluster of two worker processes on loopback."""

import json
import os
import socket
import sys

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pytest
from distributed import Client, LocalCluster
from truth import digits, exact_fit, hard_tables

import leastwise as lw
from leastwise.data.dask import DaskParts
from leastwise.support.threads import thread_count

RANDOM = np.random.default_rng(0)
DATA = pd.DataFrame(
    {
        "t": 1.7e9 + RANDOM.random(900),
        "g": np.repeat(list("cba"), 300),
        "w": RANDOM.random(900),
        "firm": np.arange(900) // 70,
        "y": RANDOM.normal(size=900),
    }
)


@pytest.fixture(scope="module")
def client():
    with (
        LocalCluster(n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None) as cluster,
        Client(cluster) as client,
    ):
        yield client


@pytest.mark.parametrize("name", hard_tables())
def test_hard_tables(client, name):
    X, y = hard_tables()[name]
    fit = lw.fit_xy(
        da.from_array(np.tile(X, (1000, 1)), chunks=(7001, 1)), da.from_array(np.tile(y, 1000), chunks=9000)
    )
    assert fit.n == 60_000
    assert digits(fit.coef, exact_fit(X.T, y).coef) >= fit.digits == 15


@pytest.mark.parametrize("options", [{}, {"errors": "hc3"}, {"cluster": "firm"}, {"lags": 150}])
def test_frames_with_empty_partitions_and_levels_that_differ(client, options):
    frame, rows = dd.from_pandas(DATA, npartitions=11), DATA[(DATA.index > 99) & (DATA.firm != 6)]
    frame = frame.map_partitions(lambda part: part[(part.index > 99) & (part.firm != 6)])
    fit, expected = (lw.fit("y ~ t * g", data, weights="w", **options) for data in (frame, rows))
    assert (fit.names, fit.coef.tolist()) == (expected.names, expected.coef.tolist())
    np.testing.assert_allclose(fit.stderr, expected.stderr, rtol=1e-12)
    if not options:
        found, wanted = fit.diagnose(frame), expected.diagnose(rows)
        for name in ("durbin_watson", "breusch_pagan", "jarque_bera", "reset", "max_cooks"):
            assert getattr(found, name) == pytest.approx(getattr(wanted, name), rel=1e-10)
        assert fit.predict(frame).tolist() == expected.predict(rows).tolist()
        assert lw.fit("y ~ .", frame, method="sgd").r2 == pytest.approx(lw.fit("y ~ .", rows).r2)


def test_dates_in_one_partition_and_times_in_another(client):
    data = pd.DataFrame({"t": pd.to_datetime([0, 86_400, 90_000, 100_000], unit="s"), "y": [0, 864, 900, 1000]})
    assert lw.fit("y ~ t", dd.from_pandas(data, npartitions=2)).coef.tolist() == [0, 0.01]


def test_workers_read_the_files(client, command, tmp_path):
    for k in range(3):
        pl.from_pandas(DATA[300 * k : 300 * (k + 1)]).write_parquet(tmp_path / f"{k}.parquet")
    arguments = ["fit", "*.parquet", "y ~ . - firm", "--json", "--errors", "hc1", "--diagnose"]
    remote = [*arguments, "--scheduler", client.scheduler.address]
    found, wanted = (json.loads(command(*line, cwd=tmp_path).stdout) for line in (remote, arguments))
    assert pd.DataFrame(found["terms"]).stderr.tolist() == pytest.approx(
        pd.DataFrame(wanted["terms"]).stderr.tolist(), rel=1e-13
    )
    assert found["diagnostics"]["durbin_watson"] == pytest.approx(wanted["diagnostics"]["durbin_watson"])
    pl.from_pandas(DATA.assign(w=np.inf)).write_parquet(tmp_path / "3.parquet")
    failed = command(*remote, cwd=tmp_path)
    assert failed.returncode == 1
    assert failed.stderr.startswith("Error: Column 'w' is infinite on row 1 of ")
    assert "3.parquet" in failed.stderr


def test_a_worker_killed_mid_fit_loses_no_row_and_counts_none_twice(client, tmp_path):
    X, y = hard_tables()["cubic in the year"]
    table, marker = pd.DataFrame(X).rename(columns="x{}".format).assign(y=y), tmp_path / "killed"

    def partition(number):
        if number == 11 and not marker.exists():
            marker.touch()
            os._exit(1)
        return table

    fit = lw.fit("y ~ .", dd.from_map(partition, range(24), meta=table[:0]))
    assert marker.exists()
    assert fit.n == 24 * 60
    assert digits(fit.coef, exact_fit(X.T, y).coef) >= 15
    client.wait_for_workers(2, 60)


def test_a_task_uses_one_kernel_thread(client):
    assert DaskParts([dask.delayed(int)()] * 3, None).fold(lambda _: thread_count(), max) == 1


def test_an_unreachable_scheduler(command, altitude):
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        run = command(
            "fit", altitude, "temperature ~ height", "--scheduler", f"tcp://127.0.0.1:{unused.getsockname()[1]}"
        )
    assert run.returncode == 1
    assert run.stderr.startswith("Error: No Dask scheduler answers")


def test_a_scheduler_with_no_workers(altitude, monkeypatch):
    monkeypatch.setattr("leastwise.data.dask._WORKER_SECONDS", 0.2)
    idle = LocalCluster(
        n_workers=0, host="127.0.0.1", dashboard_address="127.0.0.1:0", scheduler_kwargs={"dashboard": False}
    )
    with idle, pytest.raises(lw.LeastwiseError, match="no workers"):
        lw.fit("temperature ~ height", altitude, scheduler=idle.scheduler_address)


def test_a_missing_extra_is_named(altitude, monkeypatch):
    monkeypatch.setitem(sys.modules, "distributed", None)
    with pytest.raises(lw.LeastwiseError, match=r"\[dask\]"):
        lw.fit("temperature ~ height", altitude, scheduler="tcp://127.0.0.1:1")
