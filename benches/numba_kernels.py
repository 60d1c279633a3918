"""The workloads of `loops.py` as a Numba user would write them, with the outer loop shared."""

import numba
import numpy as np
from applications import Array
from loops import STEPS
from numba import prange

parallel = numba.njit(parallel=True, fastmath=True)
f32 = np.float32


@parallel
def csr_vector(start: Array, column: Array, value: Array, x: Array) -> Array:
    y: Array = np.empty(len(start) - 1, f32)
    for i in prange(len(y)):
        total = f32(0)
        for p in range(start[i], start[i + 1]):
            total += value[p] * x[column[p]]
        y[i] = total
    return y


@parallel
def csr_matrix(start: Array, column: Array, value: Array, x: Array) -> Array:
    y = np.zeros((len(start) - 1, x.shape[1]), f32)
    for i in prange(len(y)):
        for p in range(start[i], start[i + 1]):
            factor, row = value[p], x[column[p]]
            for c in range(len(row)):
                y[i, c] += factor * row[c]
    return y


@parallel
def tridiagonal(a: Array, b: Array, c: Array, d: Array) -> Array:
    x = np.empty_like(d)
    for i in prange(len(x)):
        upper, e, f = np.empty_like(d[i]), f32(0), f32(0)
        for k in range(len(upper)):
            m = f32(1) / (b[i, k] - a[i, k] * e)
            e, f = c[i, k] * m, (d[i, k] - a[i, k] * f) * m
            upper[k], x[i, k] = e, f
        for k in range(len(upper) - 2, -1, -1):
            x[i, k] -= upper[k] * x[i, k + 1]
    return x


@parallel
def biquad(x: Array) -> Array:
    y = np.empty_like(x)
    for c in prange(len(x)):
        p, q = f32(0), f32(0)
        for t in range(x.shape[1]):
            out = f32(0.2) * x[c, t] + p
            p = f32(0.4) * x[c, t] + f32(0.5) * out + q
            q = f32(0.2) * x[c, t] - f32(0.3) * out
            y[c, t] = out
    return y


@parallel
def selective_scan(x: Array, step: Array, a: Array, p: Array, q: Array) -> Array:
    y = np.empty_like(x)
    for b in prange(len(x)):
        h = np.zeros_like(a)
        for t in range(x.shape[1]):
            for d in range(len(a)):
                total, size = f32(0), step[b, t, d]
                for n in range(a.shape[1]):
                    h[d, n] = np.exp(size * a[d, n]) * h[d, n] + size * x[b, t, d] * p[b, t, n]
                    total += h[d, n] * q[b, t, n]
                y[b, t, d] = total
    return y


@parallel
def diffuse(into: Array, old: Array, u: Array) -> None:
    for i in prange(1, len(u) - 1):
        above, row, below, before, after = u[i - 1], u[i], u[i + 1], old[i], into[i]
        for j in range(len(row) - 2):
            around = above[j + 1] + below[j + 1] + row[j] + row[j + 2]
            after[j + 1] = before[j + 1] + f32(0.2) * (around - f32(4) * row[j + 1])


@parallel
def accelerate(v: Array, u: Array) -> None:
    for i in prange(1, len(u) - 1):
        above, row, below, own = u[i - 1], u[i], u[i + 1], v[i]
        for j in range(len(row) - 2):
            around = above[j + 1] + below[j + 1] + row[j] + row[j + 2]
            own[j + 1] += f32(0.2) * (around - f32(4) * row[j + 1])
    for i in prange(len(u)):
        for j in range(u.shape[1]):
            u[i, j] += v[i, j]


def heat(x: Array) -> Array:
    u, other = x.copy(), x.copy()
    for _ in range(STEPS):
        diffuse(other, u, u)
        u, other = other, u
    return u


def wave(x: Array) -> Array:
    u, v = x.copy(), np.zeros_like(x)
    for _ in range(STEPS):
        accelerate(v, u)
    return u


@parallel
def floyd_warshall(x: Array) -> Array:
    d = x.copy()
    for k in range(len(d)):
        through = d[k].copy()
        for i in prange(len(d)):
            row, first = d[i], d[i, k]
            for j in range(len(row)):
                row[j] = min(row[j], first + through[j])
    return d


@parallel
def viterbi(a: Array, e: Array) -> Array:
    path = np.empty(e.shape[:2], np.int64)
    for b in prange(len(e)):
        score: Array = np.zeros(len(a), f32)
        best: Array = np.empty(len(a), f32)
        back = np.zeros(e.shape[1:], np.int32)
        for t in range(len(back)):
            best[:] = -1e30
            for i in range(len(a)):
                for j in range(len(a)):
                    own = score[i] + a[i, j]
                    back[t, j] = i if own > best[j] else back[t, j]
                    best[j] = max(own, best[j])
            for j in range(len(a)):
                score[j] = best[j] + e[b, t, j]
        state = score.argmax()
        for t in range(len(back) - 1, -1, -1):
            path[b, t], state = state, back[t, state]
    return path


@parallel
def forward(a: Array, e: Array) -> Array:
    s: Array = np.zeros((len(e), len(a)), f32)
    for b in prange(len(e)):
        top, total = np.empty_like(s[b]), np.empty_like(s[b])
        for t in range(e.shape[1]):
            top[:], total[:] = -1e30, 0
            for i in range(len(a)):
                for j in range(len(a)):
                    top[j] = max(top[j], s[b, i] + a[i, j])
            for i in range(len(a)):
                for j in range(len(a)):
                    total[j] += np.exp(s[b, i] + a[i, j] - top[j])
            for j in range(len(a)):
                s[b, j] = np.log(total[j]) + top[j] + e[b, t, j]
    return s


@numba.njit
def scalar_recurrence(x: Array) -> Array:
    y, h = np.empty_like(x), f32(0)
    for t in range(len(x)):
        h = f32(0.9) * h + x[t]
        y[t] = h
    return y
