"""Workloads with ranges and loops, and how each peer writes them. They are timed as applications are."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from applications import Application, Array, Inputs, Kernel, library

STEPS = 100
WINDOW = 256


def compiled(name: str) -> Kernel:
    return lambda xp, *given: getattr(library("numba_kernels"), name)(*given)


def scan(
    xp: Any, step: Callable[..., Any], state: Any, inputs: list[Array], reverse: bool = False
) -> Any:
    """`jax.lax.scan` along the first axes of `inputs`, or the same as a Python loop."""
    if xp.__name__.startswith("jax"):
        return library("jax.lax").scan(lambda s, x: step(s, *x), state, inputs, reverse=reverse)
    outputs = []
    for t in range(len(inputs[0]))[:: -1 if reverse else 1]:
        state, output = step(state, *(x[t] for x in inputs))
        outputs.append(output)
    return state, None if outputs[0] is None else xp.stack(outputs[:: -1 if reverse else 1])


def repeat(xp: Any, count: int, step: Callable[[Any, Any], Any], state: Any) -> Any:
    if xp.__name__.startswith("jax"):
        return library("jax.lax").fori_loop(0, count, step, state)
    for t in range(count):
        state = step(t, state)
    return state


def time_first(xp: Any, x: Array) -> Array:
    turned = x.swapaxes(0, 1)
    return turned.contiguous() if xp.__name__ == "torch" else turned.copy()


def sparse(inputs: Inputs, rows: int, *width: int) -> list[Array]:
    """Rows of 20 entries on average, with log-normal lengths."""
    rows = inputs.size(rows)
    lengths = np.minimum(inputs.random.lognormal(2.5, 1.0, rows), rows).astype("int32")
    start = np.concatenate([[0], lengths.cumsum()]).astype("int32")
    column = inputs.random.integers(rows, size=start[-1]).astype("int32")
    value = inputs.random.standard_normal(start[-1]).astype("float32")
    return [start, column, value, inputs.random.standard_normal([rows, *width]).astype("float32")]


def scipy_product(xp: Any, start: Array, column: Array, value: Array, x: Array) -> Array:
    return library("scipy.sparse").csr_array((value, column, start), (len(x), len(x))) @ x


def torch_product(xp: Any, start: Array, column: Array, value: Array, x: Array) -> Array:
    return xp.sparse_csr_tensor(start, column, value, (len(x), len(x)), check_invariants=False) @ x


def systems(inputs: Inputs) -> list[Array]:
    a, b, c, d = (inputs.normal(8192, 256) for _ in range(4))
    return [a, np.abs(a) + np.abs(b) + np.abs(c) + 1, c, d]


def tridiagonal(xp: Any, *bands: Array) -> Array:
    def down(state: Array, a: Array, b: Array, c: Array, d: Array) -> Any:
        m = 1 / (b - a * state[0])
        state = xp.stack([c * m, (d - a * state[1]) * m])
        return state, state

    def up(x: Array, swept: Array) -> Any:
        x = swept[1] - swept[0] * x
        return x, x

    zeros = xp.zeros_like(bands[0][:, 0])
    _, swept = scan(xp, down, xp.stack([zeros, zeros]), [time_first(xp, band) for band in bands])
    return scan(xp, up, zeros, [swept], reverse=True)[1].T


def biquad(xp: Any, x: Array) -> Array:
    def step(state: Any, x: Array) -> Any:
        y = 0.2 * x + state[0]
        return (0.4 * x + 0.5 * y + state[1], 0.2 * x - 0.3 * y), y

    return scan(xp, step, (0 * x[:, 0], 0 * x[:, 0]), [time_first(xp, x)])[1].T


def filtered(xp: Any, x: Array) -> Array:
    taps = np.array([[0.2, 0.4, 0.2], [1, -0.5, 0.3]], x.dtype)
    return library("scipy.signal").lfilter(*taps, x)


def state_space(inputs: Inputs) -> list[Array]:
    x, step = inputs.normal(4, 512, 512), inputs.positive(4, 512, 512) / 16
    return [
        x,
        step,
        -inputs.positive(512, 16),
        inputs.normal(4, 512, 16),
        inputs.normal(4, 512, 16),
    ]


def selective_scan(xp: Any, x: Array, steps: Array, a: Array, p: Array, q: Array) -> Array:
    def step(h: Array, x: Array, size: Array, p: Array, q: Array) -> Any:
        h = xp.exp(size[:, :, None] * a) * h + (size * x)[:, :, None] * p[:, None]
        return h, (h * q[:, None]).sum(2)

    inputs = [time_first(xp, own) for own in (x, steps, p, q)]
    return scan(xp, step, 0 * x[:, 0, :, None] * a, inputs)[1].swapaxes(0, 1)


def diffused(xp: Any, into: Array, u: Array) -> Array:
    change = 0.2 * (u[:-2, 1:-1] + u[2:, 1:-1] + u[1:-1, :-2] + u[1:-1, 2:] - 4 * u[1:-1, 1:-1])
    if xp.__name__.startswith("jax"):
        return into + xp.pad(change, 1)
    into[1:-1, 1:-1] += change
    return into


def heat(xp: Any, x: Array) -> Array:
    return repeat(xp, STEPS, lambda t, u: diffused(xp, u, u), x + 0)


def wave(xp: Any, x: Array) -> Array:
    def step(t: Any, state: Any) -> Any:
        v = diffused(xp, state[1], state[0])
        return state[0] + v, v

    return repeat(xp, STEPS, step, (x, 0 * x))[0]


def floyd_warshall(xp: Any, x: Array) -> Array:
    return repeat(xp, len(x), lambda k, d: xp.minimum(d, d[:, k, None] + d[k]), x)


def markov(inputs: Inputs) -> list[Array]:
    return [inputs.normal(64, 64), inputs.normal(16, 512, 64)]


def viterbi(xp: Any, a: Array, e: Array) -> Array:
    def forth(score: Array, e: Array) -> Any:
        paths = score[:, :, None] + a
        best = paths.max(1) if xp.__name__ == "torch" else (paths.max(1), paths.argmax(1))
        return best[0] + e, best[1]

    score, back = scan(xp, forth, 0 * e[:, 0], [time_first(xp, e)])
    rows = xp.arange(len(e))
    return scan(xp, lambda s, back: (back[rows, s], s), score.argmax(1), [back], reverse=True)[1].T


def forward(xp: Any, a: Array, e: Array) -> Array:
    def step(s: Array, e: Array) -> Any:
        paths = s[:, :, None] + a
        top = xp.amax(paths, 1)
        return xp.log(xp.exp(paths - top[:, None]).sum(1)) + top + e, None

    return scan(xp, step, 0 * e[:, 0], [time_first(xp, e)])[0]


def heads(inputs: Inputs) -> list[Array]:
    return [inputs.normal(8, 2048, 64) for _ in range(3)]


def used_lengths(length: int) -> Array:
    return np.linspace(length // 4, length, 8).astype("int64")


def attention(xp: Any, q: Array, k: Array, v: Array, **options: Any) -> Array:
    return xp.nn.functional.scaled_dot_product_attention(
        q[None], k[None], v[None], scale=1 / 8, **options
    )[0]


def window_attention(xp: Any, q: Array, k: Array, v: Array) -> Array:
    """One call for each block of queries, on just the keys that those reach."""
    parts, at = [], xp.arange(q.shape[1])
    for first in range(0, len(at), WINDOW // 2):
        rows, keys = (
            slice(first, first + WINDOW // 2),
            slice(max(first - WINDOW, 0), first + WINDOW // 2),
        )
        gap = at[rows, None] - at[keys]
        parts.append(
            attention(xp, q[:, rows], k[:, keys], v[:, keys], attn_mask=(gap >= 0) & (gap < WINDOW))
        )
    return xp.cat(parts, 1)


def ragged_attention(xp: Any, q: Array, k: Array, v: Array, used: Array) -> Array:
    result = xp.zeros_like(v)
    for h, n in enumerate(used.tolist()):
        result[h, :n] = attention(xp, *(x[h : h + 1, :n] for x in (q, k, v)), is_causal=True)[0]
    return result


def scores_visited(length: int) -> dict[str, int]:
    """By each kind of attention, over all heads."""
    return {
        "dense_attention": 8 * length * length,
        "window_attention": 8 * sum(min(i + 1, WINDOW) for i in range(length)),
        "ragged_attention": sum(int(n) * (int(n) + 1) // 2 for n in used_lengths(length)),
    }


def layer(gates: int, batch: int, inputs: Inputs) -> list[Array]:
    units = inputs.size(256)
    shapes = [(gates * units, inputs.size(128)), (gates * units, units), *[(gates * units,)] * 2]
    weights = [inputs.random.standard_normal(shape).astype("float32") / 16 for shape in shapes]
    return [inputs.normal(128, batch, 128), *weights]


def recurrent(cell: str, learns: bool, xp: Any, x: Array, *weights: Array) -> Array:
    """The fused layer that `torch.nn.GRU` or `torch.nn.LSTM` calls."""
    x, *parameters = (own.detach().requires_grad_(learns) for own in (x, *weights))
    first = xp.zeros(1, x.shape[1], parameters[1].shape[1])
    with xp.set_grad_enabled(learns):
        state = first if cell == "gru" else (first, first)
        outputs = getattr(xp, cell)(x, state, parameters, True, 1, 0.0, learns, False, False)[0]
        return xp.autograd.grad(outputs.square().sum(), [x, *parameters])[2] if learns else outputs


def with_numba(
    inputs: Callable[[Inputs], list[Array]], kernel: Kernel, **own: Kernel
) -> Application:
    return Application(inputs, kernel, {"numba": compiled(kernel.__name__), **own})


SPARSE = {"numpy": scipy_product, "torch": torch_product}

LOOPS = {
    "csr_vector": Application(
        lambda i: sparse(i, 100_000), None, SPARSE | {"numba": compiled("csr_vector")}
    ),
    "csr_matrix": Application(
        lambda i: sparse(i, 20_000, 64), None, SPARSE | {"numba": compiled("csr_matrix")}
    ),
    "tridiagonal": with_numba(systems, tridiagonal),
    "biquad": with_numba(lambda i: [i.normal(256, 8192)], biquad, numpy=filtered),
    "selective_scan": with_numba(state_space, selective_scan),
    "heat": with_numba(lambda i: [i.normal(1024, 1024)], heat),
    "wave": with_numba(lambda i: [i.normal(1024, 1024)], wave),
    "floyd_warshall": with_numba(lambda i: [i.positive(512, 512)], floyd_warshall),
    "viterbi": with_numba(markov, viterbi),
    "forward": with_numba(markov, forward),
    "dense_attention": Application(heads, None, {"torch": attention}),
    "window_attention": Application(heads, None, {"torch": window_attention}),
    "ragged_attention": Application(
        lambda i: [*heads(i), used_lengths(i.size(2048))], None, {"torch": ragged_attention}
    ),
    **{
        f"{cell}_{batch}" + "_gradients" * learns: Application(
            partial(layer, gates, batch), None, {"torch": partial(recurrent, cell, learns)}
        )
        for cell, gates in [("gru", 3), ("lstm", 4)]
        for learns in (False, True)
        for batch in (1, 32)
    },
    "scalar_recurrence": Application(
        lambda i: [i.normal(1_000_000)], None, {"numba": compiled("scalar_recurrence")}
    ),
}
