"""Write the polynomial coefficients of the maths functions.

    pip install mpmath
    python tools/fit_polynomials.py > runtime/src/math/coefficients.rs && cargo fmt

Each is the shortest Chebyshev fit whose share of the function's error is a fraction of a ULP.
"""

from collections.abc import Callable
from dataclasses import dataclass

import mpmath as mp

mp.mp.dps = 60

TAIL_PIVOT = 4  # as in runtime/src/math/normal.rs


@dataclass(frozen=True)
class Fit:
    """`function` on `interval`. An error of 1 in it is a relative error of `weight` in the result."""

    name: str
    function: Callable[[mp.mpf], mp.mpf]
    interval: tuple[float, float]
    weight: float


def odd_remainder(function: Callable[[mp.mpf], mp.mpf]) -> Callable[[mp.mpf], mp.mpf]:
    """Return P, where `function(x) = x + x^3 * P(x^2)`."""
    return lambda z: (function(mp.sqrt(z)) / mp.sqrt(z) - 1) / z


def scaled_normal_tail(u: mp.mpf) -> mp.mpf:
    a = TAIL_PIVOT * (1 + u) / (1 - u)
    return mp.ncdf(-a) * mp.exp(a * a / 2) * (a + TAIL_PIVOT)


def fits(longest_tail: float) -> list[Fit]:
    tiny = 1e-20
    tail_end = (longest_tail - TAIL_PIVOT) / (longest_tail + TAIL_PIVOT)
    return [
        Fit("exp", lambda r: (mp.expm1(r) - r) / (r * r), (-0.3467, 0.3468), 0.35),
        Fit("ln", lambda z: 2 * odd_remainder(mp.atanh)(z), (tiny, 0.0295), 0.015),
        Fit("sin", odd_remainder(mp.sin), (tiny, 0.64), 0.7),
        Fit("cos", lambda z: (mp.cos(mp.sqrt(z)) - 1) / z, (tiny, 0.64), 0.9),
        Fit("atan", odd_remainder(mp.atan), (tiny, 1), 1.3),
        Fit("asin", odd_remainder(mp.asin), (tiny, 0.25), 0.25),
        Fit("erf", lambda z: mp.erf(mp.sqrt(z)) / mp.sqrt(z) - 1, (tiny, 1), 1.2),
        Fit("tail", scaled_normal_tail, (-1, tail_end), 2),
    ]


def coefficients(fit: Fit, mantissa_bits: int) -> list[float]:
    """Return them from the highest power down."""
    for terms in range(2, 40):
        polynomial, error = mp.chebyfit(fit.function, fit.interval, terms, error=True)
        if error * fit.weight < 0.4 * mp.mpf(2) ** -mantissa_bits:
            return [float(coefficient) for coefficient in polynomial]
    raise ValueError(f"no polynomial fits {fit.name}")


def main() -> None:
    print("//! Written by `tools/fit_polynomials.py`.\n\nuse super::Polynomials;")
    for name, mantissa_bits, longest_tail in [("SINGLE", 24, 15.0), ("DOUBLE", 53, 39.0)]:
        print(f"\npub const {name}: Polynomials = Polynomials {{")
        for fit in fits(longest_tail):
            print(f"    {fit.name}: &{coefficients(fit, mantissa_bits)},")
        print("};")


if __name__ == "__main__":
    main()
