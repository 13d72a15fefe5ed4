"""Small numerical tools that several kernels share."""

from typing import Any

import numpy as np

from jaxenc.arrays import library_of


def log_trapezoid(log_terms: Any) -> tuple[Any, Any]:
    """The log of a sum over the first axis, and its relative error as a trapezoid rule.

    That error is the integrand's Fourier amplitude at one cycle a step. It is extrapolated from the
    amplitude at 0.4 cycles, which the terms still show. The end terms stand for what lies beyond.
    """
    xp, top = library_of(log_terms), log_terms.max(axis=0)
    if len(log_terms) == 1:
        return top, xp.zeros_like(top)
    terms = xp.exp(log_terms - top)
    total = terms.sum(axis=0)
    shares = terms / total
    phases = 0.8 * np.pi * np.arange(len(shares)).reshape(-1, *[1] * top.ndim)
    power = sum(xp.sum(shares * wave(phases), axis=0) ** 2 for wave in (np.cos, np.sin))
    return top + xp.log(total), 2 * power * xp.sqrt(power) + shares[0] + shares[-1]


def bucket(size: int) -> int:
    """The next of 4, 6, 8, 12, 16, 24, ...: problems padded to it share their compiled code."""
    power = 1 << (max(size, 4) - 1).bit_length()
    return power * 3 // 4 if 4 < size <= power * 3 // 4 else power


def power_of_two_within(limit: float) -> int:
    return 1 << max(int(limit), 1).bit_length() - 1
