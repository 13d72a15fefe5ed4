"""Particles that climb into a region, level by level, in a distribution's latent normal space.

The particles live on two islands that never mix. Each island's moves are fitted to the other,
since moves fitted to the particles that make them bias the mass at every level.

Only the evaluation of particles is ever compiled. It takes most of the time, and compiling the rest
with it would take seconds for each region.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from jaxenc.arrays import Floats
from jaxenc.estimators.splitting.importance import cholesky, squared_norms

SURVIVING = 0.15  # the share of the particles that each level keeps
ACCEPTANCE = 0.35
RENEWAL = 0.7  # moves go on until the particles have forgotten all but exp(-RENEWAL) of their past
MOST_MOVES = 20
MOST_RELAXATIONS = 12
SECANT_STEPS = 3
LEAP = 0.2  # of the distance from the origin
WIDENING, UPHILL_WIDENING = 1.5, 4.0


class Particles(NamedTuple):
    latent: Floats  # (dimensions, count)
    score: Floats  # positive inside the region
    log_weight: Floats


class Climb:
    """One run of splitting. `log_mass` estimates the mass whose score is above `threshold`."""

    def __init__(
        self, evaluate: Callable[[Floats], Particles], latent: Floats, rng: np.random.Generator
    ) -> None:
        self._evaluate, self._rng = evaluate, rng
        self._covariances, self._step = np.eye(len(latent)), 0.7
        self._log_masses = np.zeros(2)
        self.particles = evaluate(latent)
        self.threshold = -math.inf
        self.variance = 0.0  # of the log mass, if the particles were independent
        log_weights = self.particles.log_weight.reshape(2, -1)
        if log_weights.min() < log_weights.max():
            top = log_weights.max(axis=1, keepdims=True, initial=-1e300)
            self._resample(np.exp(log_weights - top))
            self.move()

    @property
    def log_mass(self) -> float:
        return float(np.logaddexp.reduce(self._log_masses)) - math.log(2)

    def ascend(self) -> bool:
        """Go up one level, unless the best particles are tied."""
        score = self.particles.score.reshape(2, -1)
        # The lower of the islands' quantiles leaves survivors on both.
        rank = int((1 - SURVIVING) * score.shape[1])
        threshold = min(*np.partition(score, rank, axis=1)[:, rank], 0.0)
        survives = score > threshold
        kept = survives.mean(axis=1)
        if not kept.all():
            return False
        self.threshold = threshold
        self._log_masses = self._log_masses + np.log(kept)
        self.variance += (1 / kept.mean() - 1) / score.size
        self._resample(survives)
        self.move()
        return True

    def leap(self) -> bool:
        """Carry the particles outwards, as far as many levels would, unless that does not help.

        This finds where a distant region's mass lies, but `log_mass` then means nothing.
        """
        latent, score, _ = self.particles
        stretch = np.full(len(score), LEAP)
        farther = self._evaluate((1 + stretch) * latent)
        with np.errstate(all="ignore"):
            threshold = min(self.threshold + np.median(farther.score - score), 0.0)
            if not threshold > self.threshold:
                return False
            # Each goes just far enough to stay as close to the new threshold as it was to the old.
            wanted = threshold + (score - self.threshold) / (1 + LEAP)
            for _ in range(SECANT_STEPS):
                stretch *= (wanted - score) / (farther.score - score)
                stretch = np.clip(np.nan_to_num(stretch), 0, 3 * LEAP)
                farther = self._evaluate((1 + stretch) * latent)
        usable = ((farther.score > threshold) & np.isfinite(farther.log_weight)).reshape(2, -1)
        if usable.mean(axis=1).min() < 0.25:
            return False
        gain = _log_density(farther) - _log_density(self.particles)
        self.particles, self.threshold = farther, threshold
        self._resample(_softened(np.where(usable, gain.reshape(2, -1), -np.inf)))
        self.move()
        return True

    def relax(self) -> None:
        """Move until the particles no longer drift towards higher density, as after leaps."""
        highest = -math.inf
        for _ in range(MOST_RELAXATIONS):
            self.move()
            log_density = _log_density(self.particles).mean()
            if log_density < highest + 0.2:
                return
            highest = log_density

    def move(self) -> None:
        """Crank-Nicolson moves about a normal fit.

        Deep in a tail the particles lie in a thin slab. Moves about the standard normal would have
        to be as short as the slab is thin, in every direction.
        """
        particles, rng = self.particles, self._rng
        means, factors = (part[::-1] for part in self._fit())
        white = _joined(np.linalg.inv(factors) @ (_islands(particles.latent) - means))
        ratio, renewed = _log_ratio(particles, white), 0.0
        for _ in range(MOST_MOVES):
            stride = np.minimum(self._step * rng.uniform(0.25, 1.75, len(ratio)), 1)
            memory = np.sqrt(1 - stride**2)
            shifted = memory * white + stride * rng.standard_normal(white.shape)
            proposal = self._evaluate(_joined(means + factors @ _islands(shifted)))
            new_ratio = _log_ratio(proposal, shifted)
            accepted = new_ratio + rng.standard_exponential(len(ratio)) > ratio
            accepted &= proposal.score > self.threshold
            pairs = zip((*proposal, shifted, new_ratio), (*particles, white, ratio), strict=True)
            *fields, white, ratio = (np.where(accepted, new, old) for new, old in pairs)
            particles = Particles(*fields)

            self._step = min(self._step * math.exp(accepted.mean() - ACCEPTANCE), 1.5)
            renewed += (accepted * (1 - memory)).mean()
            if renewed >= RENEWAL:
                break
        self.particles = particles

    def _fit(self) -> tuple[Floats, Floats]:
        """Each island's mean, and a factor that is wider than it, most of all the way it climbs.

        The tail there is exponential. A fit with the particles' own variance would thin it at every
        level, until they came to a halt.
        """
        latent = _islands(self.particles.latent)
        _, dimensions, count = latent.shape
        means = latent.mean(axis=2, keepdims=True)
        centred = latent - means
        trust = 1 / (1 + 2 * dimensions / (SURVIVING * count))
        self._covariances = trust * centred @ centred.mT / count + (1 - trust) * self._covariances
        height = np.clip(self.particles.score, -1e100, 1e100).reshape(2, -1, 1)
        height -= height.mean(axis=1, keepdims=True)
        uphill = centred @ height / np.sqrt(count * height.mT @ height + 1e-300)
        wide = (1 + WIDENING / math.sqrt(dimensions)) * self._covariances
        return means, cholesky(wide + UPHILL_WIDENING * uphill * uphill.mT)

    def _resample(self, weights: np.ndarray) -> None:
        """Systematic resampling within each island."""
        count, parents = weights.shape[1], []
        for island, totals in enumerate(np.cumsum(weights, axis=1)):
            marks = (np.arange(count) + 1 - self._rng.random()) / count * totals[-1]
            parents.append(island * count + np.searchsorted(totals, marks))
        self.particles = Particles(*(part[..., np.concatenate(parents)] for part in self.particles))


def _islands(points: Floats) -> Floats:
    return points.reshape(len(points), 2, -1).swapaxes(0, 1)


def _joined(islands: Floats) -> Floats:
    return np.concatenate(islands, axis=1)


def _softened(log_weights: Floats) -> Floats:
    """Each island's weights, with the highest tenth levelled so that a few cannot take over."""
    cap = np.quantile(log_weights, 0.9, axis=1, keepdims=True, method="lower")
    return np.exp(np.minimum(log_weights - cap, 0))


def _log_density(particles: Particles) -> Floats:
    return particles.log_weight - squared_norms(particles.latent) / 2


def _log_ratio(particles: Particles, white: Floats) -> Floats:
    """The log of the density of the target over that of the fit."""
    return _log_density(particles) + squared_norms(white) / 2
