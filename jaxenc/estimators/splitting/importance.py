"""Importance sampling in a latent normal space, from a mixture fitted to particles in a region."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from jaxenc.arrays import Floats

MOST_COMPONENTS, EM_STEPS = 6, 6
POINTS_PER_NUMBER = 5  # effective points for each number that a fit estimates
FITTED_POINTS = 256  # for each dimension
LEAST_REFITS, MOST_REFITS = 3, 6
FLATTENING, MOST_FLATTENING = 1.0, 2.0  # the most is in the log of one point's weight
MOST_TRIES, CHUNKS_PER_TRY = 3, 12
EVEN_ENOUGH = 3.0  # the weights' variance over their squared mean
DEFENSIVE_SHARE, DEFENSIVE_DF = 0.1, 3.0
MOST_UNSEEN = 0.05  # of the mass, by the witnesses
LEAST_EFFECTIVE = 300, 5  # draws behind the mean, and behind the variance


class Mixture(NamedTuple):
    """Multivariate t components. Points are (dimensions, count)."""

    shares: Floats
    means: Floats  # (components, dimensions, 1)
    factors: Floats
    dfs: Floats

    @staticmethod
    def standard(dimensions: int) -> Mixture:
        """All but the standard normal itself."""
        origin = np.zeros((1, dimensions, 1))
        return Mixture(np.ones(1), origin, np.eye(dimensions)[None], np.array([1e7]))

    @staticmethod
    def fit(points: Floats, log_weights: Floats, rng: np.random.Generator) -> Mixture:
        """As many components as the points can bear, and a wide one that bounds the weights."""
        most = FITTED_POINTS * max(len(points), 4)
        if len(log_weights) > most:  # priority sampling, which keeps weighted sums unbiased
            priorities = log_weights + rng.standard_exponential(len(log_weights))
            cut = np.sort(priorities)[-most]
            kept = priorities > cut
            points, log_weights = points[:, kept], np.maximum(log_weights[kept], cut)
        weights = np.exp(log_weights - log_weights.max())
        weights /= weights.sum()
        dimensions, effective = len(points), 1 / np.square(weights).sum()
        numbers = dimensions * (dimensions + 3) / 2
        count = int(np.clip(effective / (POINTS_PER_NUMBER * numbers), 1, MOST_COMPONENTS))

        mean = (points @ weights)[:, None]
        spread = (weights * (points - mean)) @ (points - mean).T
        if effective < 4 * dimensions:
            spread += np.eye(dimensions) * dimensions / effective
        factor = cholesky(spread)
        white = np.linalg.inv(factor) @ (points - mean)
        parts = _clusters(white, weights, count, effective, rng)
        return Mixture(
            np.append((1 - DEFENSIVE_SHARE) * parts.shares, DEFENSIVE_SHARE),
            np.concatenate([mean + factor @ parts.means, mean[None]]),
            np.concatenate([factor @ parts.factors, 1.2 * factor[None]]),
            np.append(parts.dfs, DEFENSIVE_DF),
        )

    def draw(self, count: int, rng: np.random.Generator) -> Floats:
        parts = []
        for size, mean, factor, df in zip(
            rng.multinomial(count, self.shares), *self[1:], strict=True
        ):
            normals = rng.standard_normal((len(mean), size))
            parts.append(mean + factor @ (normals * np.sqrt(df / rng.chisquare(df, size))))
        return np.concatenate(parts, axis=1)

    def log_densities(self, points: Floats) -> Floats:
        """(components, count), with the shares, and without the normal's power of 2 pi."""
        rows, half = [], len(points) / 2
        for share, mean, factor, df in zip(*self, strict=True):
            white = np.linalg.inv(factor) @ (points - mean)
            log_peak = math.lgamma(df / 2 + half) - math.lgamma(df / 2) - half * math.log(df / 2)
            log_peak += math.log(share) - np.log(np.diag(factor)).sum()
            rows.append(log_peak - (df / 2 + half) * np.log1p(squared_norms(white) / df))
        return np.stack(rows)


def _clusters(
    white: Floats, weights: Floats, count: int, effective: float, rng: np.random.Generator
) -> Mixture:
    """Expectation-maximisation on whitened points, from cells around random ones of them."""
    dimensions = len(white)
    seeds = white[:, rng.choice(len(weights), count, replace=False, p=weights)]
    closeness = 4 * (seeds.T @ white - squared_norms(seeds)[:, None] / 2)
    for _ in range(EM_STEPS if count > 1 else 1):
        belonging = weights * np.exp(closeness - _log_sum(closeness)) + 1e-300
        shares = belonging.sum(axis=1)
        means = (belonging @ white.T / shares[:, None])[..., None]
        centred = white - means
        spreads = (belonging[:, None] * centred) @ centred.swapaxes(1, 2)
        # A few imaginary points with the common spread keep a small component from collapsing.
        ballast = dimensions / effective
        spreads = (spreads + ballast * np.eye(dimensions)) / (shares + ballast)[:, None, None]
        mixture = Mixture(
            shares, means, np.linalg.cholesky(spreads), np.full(count, 8.0 + 2 * dimensions)
        )
        closeness = mixture.log_densities(white)
    return mixture


def cholesky(covariance: Floats) -> Floats:
    """A factor that exists also for points that lie in a plane, to within rounding."""
    identity = np.eye(covariance.shape[-1])
    return np.asarray(
        np.linalg.cholesky(covariance + identity * (1e-13 * covariance + 1e-200)), float
    )


def squared_norms(points: Floats) -> Floats:
    return np.einsum("dn,dn->n", points, points)


def _log_sum(logs: Floats) -> Floats:
    top = logs.max(axis=0)
    return top + np.log(np.exp(logs - top).sum(axis=0))


class Importance:
    """The running estimate of the standard normal mean of `exp(log_integrand(latent))`.

    The draws alone cannot show what the mixture misses, such as the ends of a curved ridge. The
    `witnesses`, points that follow the integrand and were found by other means, can.
    """

    _mixture: Mixture
    _draws: int
    _log_sums: Floats
    _heaviest: float
    _witness_weights: Floats

    def __init__(
        self,
        log_integrand: Callable[[Floats], Floats],
        witnesses: Floats,
        chunk: int,
        rng: np.random.Generator,
    ) -> None:
        self._log_integrand, self._chunk, self._rng = log_integrand, chunk, rng
        self._witnesses, count = witnesses, witnesses.shape[1]
        self._at_witnesses = log_integrand(witnesses) if count else np.zeros(0)
        first = Mixture.fit(witnesses, np.zeros(count), rng) if count else None
        self._restart(first or Mixture.standard(len(witnesses)))

    def prepare(self, gives_up: Callable[[], bool]) -> None:
        """Adapt and draw until the estimate is sound, or it seems that it will not be."""
        for _ in range(MOST_TRIES):
            self._adapt()
            for _ in range(CHUNKS_PER_TRY):
                self.refine()
                if self.is_sound or gives_up():
                    return

    def refine(self) -> tuple[Floats, Floats]:
        """One more chunk of draws. Returns those that count, and their log weights."""
        points = self._mixture.draw(self._chunk, self._rng)
        logs = self._log_integrand(points)
        points = points[:, logs > -np.inf]
        log_weights = self._log_weights(points, logs[logs > -np.inf])
        self._draws += self._chunk
        if len(log_weights):
            top = log_weights.max()
            weights = np.exp(log_weights - top)
            squares = weights * weights
            sums = np.log([weights.sum(), squares.sum(), squares @ squares])
            self._log_sums = np.logaddexp(self._log_sums, sums + top * np.array([1, 2, 4]))
            self._heaviest = max(self._heaviest, top)
        return points, log_weights

    @property
    def log(self) -> float:
        return self._log_sums[0] - math.log(self._draws)

    @property
    def error(self) -> float:
        effective = self._effective()[0]
        if effective < 2:
            return math.inf
        return math.sqrt(max(1 / effective - 1 / self._draws, 0) + self._unseen() ** 2)

    @property
    def is_sound(self) -> bool:
        """Whether the estimate and its error both rest on many draws, not on a few heavy ones."""
        return bool((self._effective() >= LEAST_EFFECTIVE).all()) and self._unseen() < MOST_UNSEEN

    def _adapt(self) -> None:
        """Refit until the weights are even. The draws that this takes are then forgotten."""
        count = len(self._at_witnesses)
        flattening = FLATTENING / math.sqrt(len(self._witnesses) + 2)
        for refits in range(MOST_REFITS):
            self._restart(self._mixture)
            points, log_weights = self.refine()
            is_even = self.error**2 * self._chunk < (EVEN_ENOUGH if count else 0.5)
            if not len(log_weights) or (is_even and (refits >= LEAST_REFITS or not count)):
                break
            # The balance heuristic pools draws and witnesses, and keeps lucky draws from ruling.
            points = np.concatenate([points, self._witnesses], axis=1)
            ratios = np.append(log_weights, self._witness_weights) - self.log
            pooled = -np.logaddexp(np.log(self._chunk) - ratios, np.log(max(count, 64)))
            # A fit to a flattened integrand reaches past its ends, along any curve.
            log_target = ratios + _log_sum(self._mixture.log_densities(points))
            typical = np.average(log_target, weights=np.exp(pooled - pooled.max()))
            flattened = pooled + np.minimum(flattening * (typical - log_target), MOST_FLATTENING)
            self._mixture = Mixture.fit(points, flattened, self._rng)
        self._restart(self._mixture)

    def _log_weights(self, points: Floats, log_integrand: Floats) -> Floats:
        log_proposal = _log_sum(self._mixture.log_densities(points))
        return log_integrand - squared_norms(points) / 2 - log_proposal

    def _unseen(self) -> float:
        """The share of the mass whose weights are beyond all that were drawn."""
        return np.sum(self._witness_weights > self._heaviest) / max(len(self._witness_weights), 1)

    def _effective(self) -> Floats:
        sums = self._log_sums
        return np.exp(2 * sums[:2] - sums[1:]) if sums[0] > -np.inf else np.zeros(2)

    def _restart(self, mixture: Mixture) -> None:
        self._mixture, self._draws, self._heaviest = mixture, 0, -np.inf
        self._log_sums = np.full(3, -np.inf)  # of the weights to the powers 1, 2 and 4
        self._witness_weights = self._log_weights(self._witnesses, self._at_witnesses)
