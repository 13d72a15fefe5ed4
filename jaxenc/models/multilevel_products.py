"""From the rows of a batch of data sets to per-subject cross-products, on the host."""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from jaxenc.arrays import Floats
from jaxenc.sampling.multilevel import Data, Patterns, Subjects

COLLINEAR = 1e-12  # the share of a column's length that earlier columns must leave unexplained
UNSEEN = 1e-7  # what is left of a random effect, of length 1 on average, in a subject blind to it
FEWEST_PATTERNS = 8
MOST_POOLED_PRODUCTS = 2**24


class Units(NamedTuple):
    """The way back from orthonormal columns, in which no unit or origin costs any digits.

    The user's coefficients are `origin + basis @ b`, random effects `random_basis @ u`, and
    residuals `outcome * e`.
    """

    origin: Floats
    basis: Floats
    random_basis: Floats
    outcome: Floats


def cross_products(
    y: ArrayLike, fixed: ArrayLike, random: ArrayLike, subject: ArrayLike, observed: ArrayLike
) -> tuple[Data, Units, NDArray[np.bool_]]:
    """Also whether the columns of X, y beside those, and the columns of Z are dependent."""
    shape = np.broadcast_shapes(np.shape(y), np.shape(observed))
    seen = np.broadcast_to(np.asarray(observed, bool), shape)
    width = _padded(np.max(subject) + 1)
    codes = np.asarray(subject) + width * np.arange(len(seen))[:, None]

    def by_subject(values: NDArray) -> NDArray:
        return np.bincount(codes.ravel(), values.ravel(), len(seen) * width)

    count = np.sign(by_subject(seen)).reshape(-1, width)
    n = seen.sum(axis=1).astype(float)
    columns, transform, independent = _orthonormal(
        [*np.moveaxis(np.asarray(fixed), -1, 0), y], seen, n
    )
    effects, random_transform, distinct = _orthonormal(
        list(np.moveaxis(np.asarray(random), -1, 0)), seen, count.sum(axis=1)
    )

    # Gram-Schmidt in all subjects at once: each effect is swept out of everything after it.
    q = effects.shape[1]
    swept = [*effects.swapaxes(0, 1), *columns.swapaxes(0, 1)]
    loadings: Floats = np.zeros((len(seen) * width, q, len(swept)))
    for k in range(q):
        length = np.sqrt(by_subject(swept[k] ** 2))
        loadings[:, k, k] = np.where(length > UNSEEN, length, 0)
        direction = swept[k] / np.where(length > UNSEEN, length, np.inf)[codes]
        for later in range(k + 1, len(swept)):
            loadings[:, k, later] = loading = by_subject(direction * swept[later])
            swept[later] -= direction * loading[codes]
    loadings = loadings.reshape(len(seen), width, q, -1)

    unit = 1 / transform[:, -1, -1]
    units = Units(
        origin=-unit[:, None] * transform[:, :-1, -1],
        basis=unit[:, None, None] * transform[:, :-1, :-1],
        random_basis=unit[:, None, None] * random_transform,
        outcome=unit,
    )
    subjects = Subjects(count, loadings[..., :q], loadings[..., q:])
    dependent = ~np.stack([independent[:, :-1].all(1), independent[:, -1], distinct.all(1)])
    return Data(n, columns @ columns.mT, subjects, None), units, dependent


def pooled(data: Data) -> Data:
    return data._replace(patterns=_patterns_of(data.subjects))


def _patterns_of(subjects: Subjects) -> Patterns | None:
    """The subjects pooled by design, or None if that would save little or fill the memory."""
    items, width, q, size = subjects.between.shape
    item = np.arange(items)[:, None]
    # Equal designs differ by rounding, as their rows come in any order.
    keys = np.rint(subjects.design.reshape(items, width, -1) * 2**32)
    order = np.lexsort(np.moveaxis(keys, -1, 0))
    is_new = np.diff(keys[item, order], axis=1, prepend=np.nan).any(axis=-1)
    is_new &= subjects.count[item, order] > 0
    patterns = FEWEST_PATTERNS
    while patterns < is_new.sum(axis=1).max():
        patterns *= 4  # few sizes, so that other drop-out seldom compiles anew
    if 2 * patterns > width or patterns * (q * size) ** 2 > MOST_POOLED_PRODUCTS:
        return None

    first = np.full((items, patterns + 1), width)
    item_of_new, place = np.nonzero(is_new)
    first[item_of_new, is_new.cumsum(axis=1)[is_new] - 1] = place
    result = Patterns(
        np.zeros((items, patterns)),
        subjects.design[item, order[item, np.minimum(first[:, :-1], width - 1)]],
        np.zeros((items, patterns, q, q, size, size)),
    )
    for pattern, lengths in enumerate(np.diff(first).T):
        steps = np.arange(lengths.max())
        members = order[item, np.minimum(first[:, pattern, None] + steps, width - 1)]
        weights = subjects.count[item, members] * (steps < lengths[:, None])
        rows = subjects.between[item, members].reshape(items, -1, q * size) * weights[..., None]
        result.count[:, pattern] = weights.sum(axis=1)
        result.products[:, pattern] = (rows.mT @ rows).reshape(-1, q, size, q, size).swapaxes(2, 3)
    return result


def _orthonormal(
    columns: list, seen: NDArray[np.bool_], squared_length: Floats
) -> tuple[Floats, Floats, NDArray[np.bool_]]:
    """Orthogonal columns (items, k, n), the triangle that made them, and which were independent."""
    matrix = np.zeros((len(seen), len(columns), seen.shape[1]))
    for k, column in enumerate(columns):
        np.copyto(matrix[:, k], column, where=seen)
    triangle = np.zeros((len(seen), len(columns), len(columns)))
    triangle[:, : seen.shape[1]] = np.linalg.qr(matrix.mT, mode="r")
    pivots = triangle.diagonal(axis1=1, axis2=2)
    independent = np.abs(pivots) > COLLINEAR * np.linalg.norm(triangle, axis=1)
    usable = independent.all(axis=1)[:, None, None]
    triangle = np.where(usable, triangle * np.sign(pivots)[..., None], np.eye(len(columns)))
    transform = np.linalg.inv(triangle) * np.sqrt(np.maximum(squared_length, 1))[:, None, None]
    return transform.mT @ matrix, transform, independent


def _padded(subjects: int) -> int:
    """The next of four sizes to each doubling, so that similar studies share compiled code."""
    step = max(8, 2 ** (int(subjects).bit_length() - 3))
    return -(-int(subjects) // step) * step
