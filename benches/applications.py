"""Workloads from images, graphs, signals, finance and simulation, and how each peer writes them.

A kernel takes the peer's array module and the inputs. `application_peers.py` times them.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

Array = Any
Kernel = Callable[..., Array]


class Inputs:
    """Seeded arrays. With `odd`, no long axis is a multiple of a vector or a tile."""

    def __init__(self, odd: bool) -> None:
        self.odd, self.random = odd, np.random.default_rng(0)

    def size(self, size: int) -> int:
        return (size - size // 37 - 1) | 1 if self.odd and size >= 16 else size

    def normal(self, *shape: int, dtype: str = "float32") -> Array:
        values = self.random.standard_normal([self.size(size) for size in shape])
        return values.astype(dtype)

    def positive(self, *shape: int, dtype: str = "float32") -> Array:
        return np.abs(self.normal(*shape, dtype=dtype)) + 0.25

    def complex(self, *shape: int) -> Array:
        return self.normal(*shape) + 1j * self.normal(*shape)

    def below(self, bound: int, *shape: int, dtype: str = "int64") -> Array:
        return self.random.integers(bound, size=[self.size(size) for size in shape]).astype(dtype)

    def pixels(self, *shape: int) -> Array:
        return self.below(256, *shape, dtype="uint8")

    def ids(self, bound: int, *shape: int) -> Array:
        return self.below(self.size(bound), *shape)


@dataclass
class Application:
    inputs: Callable[[Inputs], list[Array]]
    # For every peer, or None if each has its own.
    common: Kernel | None
    # A further spelling for some of them. That of "torch" serves torch.compile too.
    own: dict[str, Kernel] = field(default_factory=dict)


def cast(x: Array, dtype: Any) -> Array:
    return x.to(dtype) if hasattr(x, "to") else x.astype(dtype)


def library(name: str) -> Any:
    return __import__(name, fromlist=["_"])


def grey(xp: Any, x: Array, wide: Any) -> Array:
    r, g, b = (cast(x[..., c], wide) for c in range(3))
    return cast((77 * r + 150 * g + 29 * b) >> 8, xp.uint8)


def box_blur(xp: Any, x: Array) -> Array:
    x = cast(x, xp.int16)
    x = xp.concatenate([x[:1], x, x[-1:]], 0)
    x = xp.concatenate([x[:, :1], x, x[:, -1:]], 1)
    rows = x[:-2] + x[1:-1] + x[2:]
    return cast((rows[:, :-2] + rows[:, 1:-1] + rows[:, 2:]) // 9, xp.uint8)


def resize(xp: Any, x: Array) -> Array:
    for _ in range(2):
        at = cast(xp.arange(x.shape[0] * 3 // 2), xp.float32) * 0.625
        low = cast(at, xp.int64 if xp.__name__ == "torch" else xp.int32)
        share = (at - xp.floor(at))[:, None]
        x = (x[low] * (1 - share) + x[low + 1] * share).T
    return x


def sobel(xp: Any, x: Array) -> Array:
    down, across = x[2:] - x[:-2], x[:, 2:] - x[:, :-2]
    return xp.hypot(
        down[:, :-2] + 2 * down[:, 1:-1] + down[:, 2:],
        across[:-2] + 2 * across[1:-1] + across[2:],
    )


def convolved(_xp: Any, x: Array, f: Array, groups: int) -> Array:
    lax = library("jax.lax")
    return lax.conv_general_dilated(x, f, (1, 1), "SAME", feature_group_count=groups)


def hamming(counts: Kernel, a: Array, b: Array) -> Array:
    return counts(a[:, None] ^ b[None]).sum(-1, dtype="uint32")


def sparse(value: Array, row: Array, column: Array, x: Array) -> Array:
    return library("scipy.sparse").coo_array((value, (row, column)), (len(x),) * 2) @ x


def greatest_at(_xp: Any, floor: Array, at: Array, x: Array) -> Array:
    best = floor.copy()
    np.maximum.at(best, at, x)
    return best


def experts(xp: Any, x: Array, w: Array, chosen: Array) -> Array:
    y = xp.empty((len(x), w.shape[2]), dtype=x.dtype)
    for expert in range(len(w)):
        rows = xp.where(chosen == expert)[0]
        y[rows] = x[rows] @ w[expert]
    return y


def black_scholes(xp: Any, erf: Kernel, spot: Array, strike: Array, years: Array) -> Array:
    spread = 0.3 * xp.sqrt(years)
    d = (xp.log(spot / strike) + 0.095 * years) / spread
    high, low = (0.5 + 0.5 * erf(own / math.sqrt(2)) for own in (d, d - spread))
    return spot * high - strike * xp.exp(-0.05 * years) * low


def mixed_bits(_xp: Any, x: Array) -> Array:
    x = (x ^ (x >> 30)) * 0x3F58476D1CE4E5B9
    return x ^ (x >> 27)


def laplacian(x: Array) -> Array:
    return x[:-2, 1:-1] + x[2:, 1:-1] + x[1:-1, :-2] + x[1:-1, 2:] - 4 * x[1:-1, 1:-1]


def life(xp: Any, x: Array) -> Array:
    rows = x + xp.roll(x, 1, 0) + xp.roll(x, -1, 0)
    near = rows + xp.roll(rows, 1, 1) + xp.roll(rows, -1, 1)
    return cast((near == 3) | ((near == 4) & (x == 1)), xp.uint8)


def banded(xp: Any, q: Array, k: Array, v: Array) -> Array:
    gap = xp.arange(len(q))[:, None] - xp.arange(len(q))
    return xp.where((gap >= 0) & (gap < 128), q @ k.T, 0) @ v


def distances(xp: Any, a: Array, b: Array) -> Array:
    lat, lon = a[:, 0, None], a[:, 1, None]
    across = xp.cos(lat) * xp.cos(b[:, 0]) * xp.sin((lon - b[:, 1]) / 2) ** 2
    return xp.sqrt(xp.sin((lat - b[:, 0]) / 2) ** 2 + across)


MILLION = 1 << 20

APPLICATIONS = {
    "grey": Application(
        lambda i: [i.pixels(1080, 1920, 3)],
        lambda xp, x: grey(xp, x, xp.int32),
        {
            "numpy": lambda xp, x: grey(xp, x, xp.uint16),
            "jax": lambda xp, x: grey(xp, x, xp.uint16),
        },
    ),
    "box_blur": Application(lambda i: [i.pixels(1080, 1920)], box_blur),
    "levels": Application(
        lambda i: [i.pixels(1080, 1920), np.arange(256, dtype="uint8")[::-1].copy()],
        lambda xp, x, table: table[cast(x, xp.int32)],
        {"numpy": lambda xp, x, table: table.take(x)},
    ),
    "gamma": Application(lambda i: [i.positive(1080, 1920)], lambda xp, x: x**2.2),
    "resize": Application(lambda i: [i.normal(720, 1280)], resize),
    "sobel": Application(lambda i: [i.normal(1080, 1920)], sobel),
    "histogram": Application(
        lambda i: [i.pixels(2048 * 2048)],
        None,
        {
            "numpy": lambda xp, x: xp.bincount(x, minlength=256),
            "torch": lambda xp, x: xp.bincount(x, minlength=256),
            "jax": lambda xp, x: xp.bincount(cast(x, xp.int32), length=256),
        },
    ),
    "depthwise": Application(
        lambda i: [i.normal(8, 96, 56, 56), i.normal(96, 1, 7, 7)],
        None,
        {
            "torch": lambda xp, x, f: xp.conv2d(x, f, padding=3, groups=len(f)),
            "jax": lambda xp, x, f: convolved(xp, x, f, len(f)),
        },
    ),
    "small_conv": Application(
        lambda i: [i.normal(8, 256, 14, 14), i.normal(256, 256, 3, 3)],
        None,
        {
            "torch": lambda xp, x, f: xp.conv2d(x, f, padding=1),
            "jax": lambda xp, x, f: convolved(xp, x, f, 1),
        },
    ),
    "hamming": Application(
        lambda i: [i.below(1 << 63, 2048, 4), i.below(1 << 63, 2048, 4)],
        None,
        {
            "numpy": lambda xp, a, b: hamming(xp.bitwise_count, a, b),
            "jax": lambda xp, a, b: hamming(xp.bitwise_count, a, b),
        },
    ),
    "walks": Application(lambda i: [i.below(2, 512, 512, dtype="int32")], lambda xp, a: a @ a),
    "shortest_step": Application(
        lambda i: [i.below(1000, 2048, 2048, dtype="int32")],
        lambda xp, d: xp.minimum(d, d[:, 7, None] + d[7]),
    ),
    "sparse_product": Application(
        lambda i: [
            i.normal(2 * MILLION),
            i.ids(100_000, 2 * MILLION),
            i.ids(100_000, 2 * MILLION),
            i.normal(100_000),
        ],
        None,
        {
            "numpy": lambda xp, v, r, c, x: sparse(v, r, c, x),
            "torch": lambda xp, v, r, c, x: xp.zeros_like(x).index_add_(0, r, v * x[c]),
            "jax": lambda xp, v, r, c, x: xp.zeros_like(x).at[r].add(v * x[c]),
        },
    ),
    "messages": Application(
        lambda i: [i.normal(20_000, 64), i.ids(20_000, 200_000), i.ids(20_000, 200_000)],
        None,
        {
            "numpy": lambda xp, x, src, dst: sparse(xp.ones(len(src), "float32"), dst, src, x),
            "torch": lambda xp, x, src, dst: xp.zeros_like(x).index_add_(0, dst, x[src]),
            "jax": lambda xp, x, src, dst: xp.zeros_like(x).at[dst].add(x[src]),
        },
    ),
    "segment_max": Application(
        lambda i: [i.normal(10_000), i.ids(10_000, 4 * MILLION), i.normal(4 * MILLION)],
        None,
        {
            "numpy": greatest_at,
            "torch": lambda xp, floor, at, x: floor.scatter_reduce(0, at, x, "amax"),
            "jax": lambda xp, floor, at, x: floor.at[at].max(x),
        },
    ),
    "experts": Application(
        lambda i: [i.normal(2048, 256), i.normal(8, 256, 256), i.ids(8, 2048)],
        lambda xp, x, w, chosen: (x @ w)[chosen, xp.arange(len(x))],
        {"numpy": experts, "torch": experts},
    ),
    "top_ten": Application(
        lambda i: [i.normal(1024, 4096)],
        None,
        {
            "numpy": lambda xp, x: xp.sort(xp.partition(x, -10)[:, -10:])[:, ::-1],
            "torch": lambda xp, x: x.topk(10).values,
            "jax": lambda xp, x: library("jax.lax").top_k(x, 10)[0],
        },
    ),
    "sort_rows": Application(
        lambda i: [i.normal(1024, 1024)],
        None,
        {"numpy": lambda xp, x: xp.sort(x), "torch": lambda xp, x: x.sort().values},
    ),
    "correlate": Application(
        lambda i: [i.complex(2 * MILLION) for _ in range(3)],
        lambda xp, a, b, c: a * xp.conj(b) + c,
    ),
    "mix_down": Application(
        lambda i: [i.complex(MILLION), i.normal(MILLION)],
        lambda xp, z, phase: z * xp.exp(1j * phase),
        {"numpy": lambda xp, z, phase: z * (xp.cos(phase) + 1j * xp.sin(phase))},
    ),
    "magnitude": Application(lambda i: [i.complex(2 * MILLION)], lambda xp, z: xp.abs(z)),
    "gates": Application(
        lambda i: [i.complex(65536, 4, 4), i.complex(65536, 4, 4)],
        lambda xp, a, b: a @ b,
        {"jax": lambda xp, a, b: (a[..., None] * b[:, None]).sum(2)},
    ),
    "black_scholes": Application(
        lambda i: [i.positive(MILLION, dtype="float64") for _ in range(3)],
        None,
        {
            "numpy": lambda xp, *given: black_scholes(xp, library("scipy.special").erf, *given),
            "torch": lambda xp, *given: black_scholes(xp, xp.erf, *given),
            "jax": lambda xp, *given: black_scholes(xp, library("jax.lax").erf, *given),
        },
    ),
    "covariance": Application(lambda i: [i.normal(4096, 512)], lambda xp, c: c.T @ c),
    "volatility": Application(
        lambda i: [i.normal(4096, 1024)],
        None,
        {
            "numpy": lambda xp, x: x.std(1),
            "torch": lambda xp, x: x.std(1, correction=0),
            "jax": lambda xp, x: x.std(1),
        },
    ),
    "drawdown": Application(
        lambda i: [i.positive(2048, 1024)],
        None,
        {
            "numpy": lambda xp, x: (1 - x / xp.maximum.accumulate(x, 1)).max(1),
            "torch": lambda xp, x: (1 - x / x.cummax(1).values).amax(1),
            "jax": lambda xp, x: (1 - x / library("jax.lax").cummax(x, 1)).max(1),
        },
    ),
    "hash": Application(lambda i: [i.below(1 << 62, 2 * MILLION)], mixed_bits),
    "rotate": Application(
        lambda i: [i.normal(MILLION, 3, 3), i.normal(MILLION, 3)],
        lambda xp, m, v: (m * v[:, None]).sum(2),
        {"numpy": lambda xp, m, v: xp.einsum("nij,nj->ni", m, v)},
    ),
    "biharmonic": Application(
        lambda i: [i.normal(2048, 2048)], lambda xp, x: laplacian(laplacian(x))
    ),
    "life": Application(lambda i: [i.below(2, 2048, 2048, dtype="uint8")], life),
    "triangle": Application(
        lambda i: [i.normal(768, 768), i.normal(768, 768)], lambda xp, a, b: xp.tril(a, -1).T @ b
    ),
    "band": Application(lambda i: [i.normal(2048, 64) for _ in range(3)], banded),
    "great_circle": Application(
        lambda i: [i.normal(1024, 2) / 4, i.normal(1024, 2) / 4], distances
    ),
}
