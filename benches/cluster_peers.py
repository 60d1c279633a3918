"""The workloads of `src/cluster.rs`, written by hand in mpi4py and NumPy.

mpirun -n 2 python benches/cluster_peers.py heat
"""

import json
import statistics
import sys
import time
from collections.abc import Callable

import numpy as np
from mpi4py import MPI

WORLD = MPI.COMM_WORLD
TIMED_RUNS = 7
sent: list[int] = []


def own_rows(count: int) -> range:
    return range(count * WORLD.rank // WORLD.size, count * (WORLD.rank + 1) // WORLD.size)


def data(rows: range, columns: int) -> np.ndarray:
    i, j = np.arange(rows.start, rows.stop)[:, None], np.arange(columns)
    return ((i * 7919 + j * 104_729 + i * j % 251) % 1009).astype(np.float32) / 1009 - 0.5


def summed(terms: np.ndarray) -> np.ndarray:
    sent.append(terms.nbytes)
    WORLD.Allreduce(MPI.IN_PLACE, terms)
    return terms


def heat(side: int, width: int, steps: int) -> Callable[[], float]:
    rows = own_rows(side)
    above, below = rows.start > 0, rows.stop < side
    u = data(range(rows.start - above, rows.stop + below), width)
    change = np.empty_like(u[1:-1, 1:-1])

    def swap(peer: int, own: int, ghost: int) -> None:
        sent.append(u[own].nbytes)
        WORLD.Sendrecv(u[own], peer, recvbuf=u[ghost], source=peer)

    def run() -> float:
        for _ in range(steps):
            if above:
                swap(WORLD.rank - 1, 1, 0)
            if below:
                swap(WORLD.rank + 1, -2, -1)
            np.add(u[:-2, 1:-1], u[2:, 1:-1], out=change)
            np.add(change, u[1:-1, :-2], out=change)
            np.add(change, u[1:-1, 2:], out=change)
            np.add(change, u[1:-1, 1:-1], out=change)
            np.multiply(change, 0.2, out=u[1:-1, 1:-1])
        own = u[above : len(u) - below]
        return float(summed(np.square(own).sum(keepdims=True)).item() / (side * width))

    return run


def kmeans(points: int, features: int, count: int) -> Callable[[], float]:
    x, centres = data(own_rows(points), features), data(range(count), features)
    ones = np.concatenate([x, np.ones((len(x), 1), np.float32)], axis=1)
    # Rows in pieces keep the distances in cache.
    piece = 4096

    def run() -> float:
        totals: np.ndarray = np.zeros((count, features + 1), np.float32)
        halves = np.square(centres).sum(1) / 2
        members: np.ndarray = np.eye(count, dtype=np.float32)
        for start in range(0, len(x), piece):
            nearest = (halves - x[start : start + piece] @ centres.T).argmin(1)
            totals += members[nearest].T @ ones[start : start + piece]
        summed(totals)
        centres[:] = totals[:, :-1] / np.maximum(totals[:, -1:], 1)
        return float(np.square(centres).mean())

    return run


def training(batch: int, inputs: int, hidden: int, classes: int) -> Callable[[], float]:
    rows = own_rows(batch)
    x, labels = data(rows, inputs), (np.arange(len(rows)), np.array(rows) % classes)
    first, second = data(range(inputs), hidden), data(range(hidden), classes)
    terms: np.ndarray = np.empty(first.size + second.size + 1, np.float32)
    by_first = terms[: first.size].reshape(first.shape)
    by_second = terms[first.size : -1].reshape(second.shape)

    def run() -> float:
        h = x @ (first / 8)
        np.maximum(h, 0, out=h)
        z = h @ second / 8
        z -= z.max(1, keepdims=True)
        slope = np.exp(z)
        total = slope.sum(1, keepdims=True)
        terms[-1] = (np.log(total[:, 0]) - z[labels]).sum() / batch
        slope /= total
        slope[labels] -= 1
        slope /= 8 * batch
        np.matmul(h.T, slope, out=by_second)
        by_h = slope @ (second.T / 8)
        by_h *= h > 0
        np.matmul(x.T, by_h, out=by_first)
        summed(terms)
        first[:] -= 0.01 * by_first
        second[:] -= 0.01 * by_second
        return float(terms[-1])

    return run


WORKLOADS: dict[str, Callable[[], Callable[[], float]]] = {
    "heat": lambda: heat(16384, 1000, 96),
    "heat_small": lambda: heat(512, 512, 2000),
    "heat_by_steps": lambda: heat(4096, 4096, 48),
    "kmeans": lambda: kmeans(2_000_000, 16, 64),
    "training": lambda: training(8192, 784, 1024, 10),
}


def main() -> None:
    run = WORKLOADS[sys.argv[1]]()
    value, count, times = run(), sum(sent), []
    for _ in range(TIMED_RUNS):
        start = time.perf_counter()
        run()
        times.append((time.perf_counter() - start) * 1e3)
    if WORLD.rank == 0:
        print(json.dumps({"ms": statistics.median(times), "value": value, "bytes": count}))


if __name__ == "__main__":
    main()
