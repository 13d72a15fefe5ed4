"""The conditional distributions of the model y = X b + Z u + e, u ~ N(0, V), e ~ N(0, sigma^2).

A subject's rows enter through the decomposition Z = Q R, as R and Q'[X y]. What Q leaves of [X y]
is free of u, and is pooled over the subjects. The kernels take one data set and many chains.
"""

import math
import operator
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from jaxenc.arrays import Array, library_of
from jaxenc.batch import size_of, take
from jaxenc.sampling import small_matrices as small
from jaxenc.sampling import variates
from jaxenc.trees import map_arrays

BLOCK = 64  # subjects held in memory at a time, for each chain


class Subjects(NamedTuple):
    """Subjects, for q random effects and P coefficients. Those that only pad are all zeros."""

    count: Any  # (subjects,): 1 or 0
    design: Any  # (subjects, q, q): R
    between: Any  # (subjects, q, P + 1): Q'[X y]


class Patterns(NamedTuple):
    """Subjects pooled by their random-effects design, which is all that their weight depends on."""

    count: Any  # (patterns,)
    design: Any  # (patterns, q, q)
    products: Any  # (patterns, q, q, P + 1, P + 1): of two rows of `between`, summed


class Data(NamedTuple):
    n: Any
    within: Any  # (P + 1, P + 1): cross-products of what the random effects cannot explain
    subjects: Subjects
    patterns: Patterns | None  # None where pooling would save nothing


class Prior(NamedTuple):
    coefficients: Any  # (P + 1, P + 1): its form at (-b, 1) is -2 log density
    df: Any
    scale: Any
    random_df: Any
    random_scale: Any  # (q, q)


class Variances(NamedTuple):
    residual: Array  # (chains,): sigma^2
    root: Array  # (q, q, chains): the lower triangle whose `gram` is the inverse of V


class Coefficients(NamedTuple):
    """Their normal distribution given the variances, with the random effects integrated out."""

    log_likelihood: Array  # (chains,): of the variances, up to a constant
    mean: Array  # (P, chains)
    factor: Array  # (P, P, chains)


def coefficients_given(data: Data, prior: Prior, variances: Variances) -> Coefficients:
    xp = library_of(variances.root)
    relative_root = small.invert_lower(variances.root) * xp.rsqrt(variances.residual)

    def weigh(block: Subjects | Patterns) -> tuple[Array, Array]:
        # Q'y has covariance sigma^2 (I + R V R' / sigma^2). Its inverse weighs the cross-products.
        spread = small.product(_by_subject(block.design), relative_root[:, :, None])
        root = small.inverse_root(small.identity_like(spread) + small.gram(small.transpose(spread)))
        return _weighted_squares(block, small.gram(root)), block.count @ small.log_determinant(root)

    between, log_roots = _sum_by_blocks(weigh, data.patterns or data.subjects)
    squares = data.within[..., None] + between
    # With y last, one root holds the factor, the mean and the least sum of squares.
    root = small.inverse_root(squares / variances.residual + prior.coefficients[..., None])
    log_likelihood = (
        log_roots
        - data.n / 2 * xp.log(variances.residual)
        + small.log_determinant(root[:-1, :-1])
        - 0.5 / root[-1, -1] ** 2
    )
    mean = -root[-1, :-1] / root[-1, -1]
    return Coefficients(log_likelihood, mean, small.transpose(root[:-1, :-1]))


def draw_effects(
    key: Array, data: Data, variances: Variances, coefficients: Array
) -> tuple[Array, Array]:
    """Draw every subject's u. Returns the sum of u u' and the sum of squared residuals."""
    xp = library_of(key)
    contrast = xp.concatenate([-coefficients, xp.ones_like(coefficients[:1])])
    relative_precision = small.gram(variances.root) * variances.residual
    sigma = xp.sqrt(variances.residual)

    def draw(numbered: tuple[Array, Subjects]) -> tuple[Array, Array]:
        numbers, block = numbered
        design = _by_subject(block.design)
        gap = block.between.swapaxes(0, 1) @ contrast
        root = small.inverse_root(small.gram(design) + relative_precision[:, :, None])
        pull = small.times(small.transpose(design), gap)
        noise = variates.normal(variates.fold_in(key, numbers[0]), gap.shape)

        # A loop, as XLA would otherwise draw the noise anew for each use of the effects.
        def add_axis(effects: Array, axis: tuple[Array, Array]) -> tuple[Array, None]:
            row, normals = axis
            return effects + row * (small.times(row[None], pull) + sigma * normals), None

        effects, _ = xp.scan(add_axis, xp.zeros_like(gap), (root, noise))
        residuals = gap - small.times(design, effects)
        squares = effects[:, None] * effects * block.count[:, None]
        return squares.sum(axis=2), xp.sum(residuals**2, axis=(0, 1))

    numbers = xp.arange(len(data.subjects.count), dtype=np.uint32)
    effect_squares, between = _sum_by_blocks(draw, (numbers, data.subjects))
    return effect_squares, between + xp.sum(contrast * (data.within @ contrast), axis=0)


def draw_variances(
    normals: Array, uniforms: Array, data: Data, prior: Prior, effect_squares: Array, squares: Array
) -> tuple[Variances, Array]:
    """sigma^2 and V given the sums of `draw_effects`, from q^2 + 1 normals and q + 1 uniforms.

    Also says which chains drew them. The others must keep the variances that they had.
    """
    xp, q = library_of(normals), len(effect_squares)
    random_df = prior.random_df + data.subjects.count.sum() - np.arange(q)[::-1]
    gammas, accepted = variates.propose_gamma(
        xp.append(random_df, prior.df + data.n)[:, None] / 2,
        xp.concatenate([normals[: -1 : q + 1], normals[-1:]]),
        uniforms,
    )
    # Bartlett's triangle: normals below the diagonal, and the roots of chi-squares on it.
    bartlett = normals[:-1].reshape(q, q, -1) * np.tri(q, k=-1)[..., None]
    bartlett += small.identity_like(bartlett) * xp.sqrt(2 * gammas[:-1])
    root = small.inverse_root(prior.random_scale[..., None] + effect_squares)
    residual = (prior.df * prior.scale + squares) / (2 * gammas[-1])
    return Variances(residual, small.product(bartlett, root)), accepted.all(axis=0)


def _weighted_squares(block: Subjects | Patterns, weights: Array) -> Array:
    """The sum over subjects of between' weights between."""
    xp = library_of(weights)
    if isinstance(block, Patterns):
        return xp.tensordot(block.products, weights, ([1, 2, 0], [0, 1, 2]))
    rows = block.between.swapaxes(0, 1)  # (q, subjects, P + 1)
    weighted = small.times(weights[:, :, :, None], rows[..., None])
    return xp.tensordot(rows, weighted, ([0, 1], [0, 1]))


def _by_subject(design: Array) -> Array:
    """(subjects, q, q) as small matrices, with room for the chains."""
    return design.transpose(1, 2, 0)[..., None]


def _sum_by_blocks(terms: Callable[[Any], Any], rows: Any) -> Any:
    if (size := size_of(rows)) <= BLOCK:
        return terms(rows)
    blocks = map_arrays(lambda leaf: leaf.reshape(-1, math.gcd(size, BLOCK), *leaf.shape[1:]), rows)

    def add(total: Any, block: Any) -> tuple[Any, None]:
        return map_arrays(operator.add, total, terms(block)), None

    zeros = map_arrays(lambda part: library_of(part).zeros_like(part), terms(take(blocks, 0)))
    return library_of(*zeros).scan(add, zeros, blocks)[0]
