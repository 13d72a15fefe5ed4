"""Random variates without branches, which XLA fuses into the code that uses them.

A key is JAX's in compiled code, and a NumPy generator outside it. Every call of compiled code gets
a new key from such a generator. A key has only 32 bits, so among 2^k blocks of variates a share of
2^(k - 32) have a twin, which adds that share to the variance: 0.1% after 1e11 draws.
"""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from jaxenc.arrays import Array, is_host, library_of

SINE = (0.000151675118, -0.00467415067, 0.0796899226, -0.64596376, 1.57079632)
UNROLLED = 8  # rows of normals that are kept apart
Key = Any
Shape = tuple[int, ...]
Rows = Any  # (rows, chains), or a tuple of rows


def generator(seed: Sequence[int]) -> np.random.Generator:
    return np.random.default_rng([len(seed), *seed])


def keys(seed: Sequence[int], count: int) -> np.ndarray:
    """A batch of JAX's default keys, as plain words, for code that users bring."""
    return np.random.SeedSequence([len(seed), *seed]).generate_state(2 * count).reshape(count, 2)


def fresh_keys(rng: np.random.Generator, count: int, compiled: bool = True) -> np.ndarray:
    """A batch of independent keys, in the form that `as_key` reads inside a kernel."""
    return bits(rng, (count, 1), np.uint32) if compiled else np.array(rng.spawn(count))


def as_key(words: Any) -> Key:
    return words if is_host(words) else _wrapped(words, "philox2x32")


def widened(key: Array) -> Array:
    """A key of 64 bits, which can be split into one for each draw."""
    return _wrapped(bits(key, (2,), np.uint32), "philox4x32")


def _wrapped(words: Array, generator: str) -> Key:
    return library_of(words).random.wrap_key_data(words, impl=generator)


def fold_in(key: Key, number: Any) -> Key:
    """An independent key for each number."""
    return key if is_host(key) else library_of(key).random.fold_in(key, number)


def bits(key: Key, shape: Shape, dtype: Any) -> Any:
    if is_host(key):
        return key.integers(np.iinfo(dtype).max, size=shape, dtype=dtype, endpoint=True)
    return library_of(key).random.bits(key, shape, dtype)


def uniform(key: Key, shape: Shape) -> Array:
    """Float32 in (0, 1], with 31 bits of resolution near 0."""
    words = (bits(key, shape, np.uint32) >> 1).astype(np.int32)
    return library_of(key).kept((words.astype(np.float32) + 0.5) * 2.0**-31)


def normal(key: Key, shape: Shape) -> Array:
    """Standard normal, float32."""
    rows, *rest = shape or (1,)
    pairs = (-(-rows // 2), *rest)
    words = library_of(key).kept(bits(key, (math.prod(pairs),), np.uint64)).reshape(pairs)
    both = _box_muller(words)(np.arange(2, dtype=np.int32).reshape(2, *[1] * len(pairs)))
    return both.reshape(-1, *rest)[:rows].reshape(shape)


def normal_rows(key: Key, rows: int, chains: int) -> Rows:
    """A few rows come as a tuple, which XLA fuses with all that follows into a single pass."""
    if rows > UNROLLED:
        return normal(key, (rows, chains))
    pairs = map(_box_muller, bits(key, (-(-rows // 2), chains), np.uint64))
    return tuple(side(turns) for side in pairs for turns in (0, 1))[:rows]


def each_row(function: Callable[..., Array], rows: Rows, *numbers: Array) -> Rows:
    """`function(row, *its numbers)`."""
    if isinstance(rows, tuple):
        return tuple(map(function, rows, *numbers))
    return function(rows, *(column[:, None] for column in numbers))


def _box_muller(words: Any) -> Callable[[Any], Array]:
    """Each word's normals, at 0 and 1 quarter turns. The radius has 40 bits, and so reaches 7.5."""
    xp, high, low = library_of(words), (words >> 33).astype(np.int32), words.astype(np.int32)
    tail = high.astype(np.float32) * 2.0**-31 + ((low & 511).astype(np.float32) + 0.5) * 2.0**-40
    radius = xp.sqrt(-2 * xp.log(tail))
    # As a signed integer, the angle wraps round by itself.
    return lambda turns: (
        radius * _sine(abs((low + turns * 2**30).astype(np.float32)) * 2.0**-30 - 1)
    )


def _sine(t: Array) -> Array:
    """sin(pi t / 2) on [-1, 1], to float32's accuracy, as a polynomial that vectorises."""
    square, total = t * t, SINE[0]
    for term in SINE[1:]:
        total = total * square + term
    return t * total


def propose_gamma(shape: Array, z: Array, u: Array) -> tuple[Array, Array]:
    """One Marsaglia-Tsang round, for a shape of at least 1, from a normal and a uniform.

    Returns the proposal and whether it is accepted. Acceptance depends on nothing else, so a Gibbs
    step may keep its old value on a rejection, and a count may drop the vector.
    """
    w, log_acceptance = gamma_candidate(shape, z)
    return (shape - 1 / 3) * cube(1 + w), library_of(u).log(u) < log_acceptance


def gamma_candidate(shape: Array, z: Array) -> tuple[Array, Array]:
    """The w that makes (shape - 1/3)(1 + w)^3 a proposal, and the log of its chance to be kept."""
    xp, d = library_of(z), shape - 1 / 3
    w = z * xp.rsqrt(9 * d)
    # log(1 + w) less its first three terms; the series avoids cancellation at large shapes.
    series = (w * w) ** 2 * (-1 / 4 + w * (1 / 5 + w * (-1 / 6 + w * (1 / 7 - w / 8))))
    direct = xp.log(xp.maximum(1 + w, 0)) - w * (1 + w * (-1 / 2 + w / 3))
    return w, 3 * d * xp.where(abs(w) < 0.125, series, direct)


def cube(x: Array) -> Array:
    return x * x * x  # NumPy's power is many times slower
