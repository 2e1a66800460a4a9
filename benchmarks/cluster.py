"""Dask on loopback: one worker against two, what travels, and memory at ten times the rows."""

import os
import pickle
import resource
import tempfile
import time

import dask.array as da
import numpy as np
import polars as pl
from distributed import Client, LocalCluster

import leastwise as lw
from benchmarks.measuring import best, duration, frame, header, row, times

PLANTED = np.arange(1.0, 11)
CHUNK = 500_000


def workers(count):
    os.environ["POLARS_MAX_THREADS"] = "1"
    return LocalCluster(n_workers=count, threads_per_worker=1, host="127.0.0.1", dashboard_address=None)


def generated(block_id):
    random = np.random.default_rng(block_id[0])
    chunk = random.random((CHUNK, 11))
    chunk[:, 10] += chunk[:, :10] @ PLANTED  # so the intercept is a half
    return chunk


def peak():
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e3


def main():
    header("Work", "Result")
    with tempfile.TemporaryDirectory() as folder:
        for k in range(32):
            frame(300_000, seed=k).select(pl.all().round(6)).write_csv(f"{folder}/{k}.csv")
        seconds = []
        for count in (1, 2):
            with workers(count) as cluster:
                seconds.append(best(lambda: lw.fit("y ~ .", folder, scheduler=cluster.scheduler_address), 4)[0])
        row(
            "32 CSV parts, 9.6M × 10",
            f"one worker {duration(seconds[0])}, two {duration(seconds[1])}: {times(seconds[0] / seconds[1])}",
        )
    for width in (10, 100):
        row(
            f"Moments sent for a part, {width} columns",
            f"{len(pickle.dumps(lw.Accumulator('y ~ .').add(frame(100_000, width)))) / 1e3:.0f} kB",
        )
    with workers(2) as cluster, Client(cluster) as client:
        for rows in (2 * 10**7, 2 * 10**8):
            table = da.map_blocks(generated, chunks=((CHUNK,) * (rows // CHUNK), (11,)), meta=np.empty((0, 0)))
            start = time.perf_counter()
            fit = lw.fit_xy(table[:, :10], table[:, 10])
            elapsed, worst = time.perf_counter() - start, np.abs((fit.coef - [0.5, *PLANTED]) / fit.stderr).max()
            row(
                f"{fit.n:,} generated rows × 10",
                f"{duration(elapsed)}; {max(client.run(peak).values()):.0f} MB a worker; "
                f"within {worst:.1f} standard errors of the planted values",
            )


if __name__ == "__main__":
    main()
