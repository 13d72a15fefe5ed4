"""What is kept of many replicates: integer counts, which merge exactly and in any order."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from jaxenc.arrays import Floats
from jaxenc.comparison.evidence import Evidence

Counts = NDArray[np.int64]

# Bins are even in asinh(log BF): 1/4096 wide near 0, and 1/4096 of the value far from it.
BINS_PER_UNIT = 4096
HALF_RANGE = 512 * BINS_PER_UNIT


class Tally(NamedTuple):
    """A row is a hypothesis or the baseline. Failed replicates are in `failed` and nothing else."""

    failed: Counts  # ()
    selected: Counts  # (rows,)
    imprecise: Counts
    above: Counts  # (rows, thresholds)
    below: Counts
    bins: Counts  # the occupied bins, sorted; each row has its own range of numbers
    counts: Counts

    @staticmethod
    def of(evidence: Evidence, part: slice, against: str, thresholds: Sequence[float]) -> Tally:
        names, failed = evidence.names, evidence.failed[part]
        # With the replicates on the last axis, NumPy's reductions are many times faster.
        log_bf, met = (
            table[part].T.compress(~failed, axis=1)
            for table in (_log_bf(evidence, against), evidence.precision_met)
        )
        limits = np.log(thresholds)[:, None]
        position = np.floor(np.arcsinh(log_bf) * BINS_PER_UNIT).clip(-HALF_RANGE, HALF_RANGE - 1)
        bins = position + HALF_RANGE * (2 * np.arange(len(names))[:, None] + 1)
        return Tally(
            np.array(failed.sum()),
            np.bincount(selection(evidence)[part][~failed], minlength=len(names)),
            np.sum(~met, axis=-1),
            np.sum(log_bf[:, None] > limits, axis=-1),
            np.sum(log_bf[:, None] < -limits, axis=-1),
            *np.unique(bins[~np.isnan(bins)].astype(np.int64), return_counts=True),
        )

    def merge(self, other: Tally) -> Tally:
        bins, counts = np.append(self.bins, other.bins), np.append(self.counts, other.counts)
        order = np.argsort(bins, kind="stable")
        starts = np.flatnonzero(np.diff(bins[order], prepend=-1))
        totals = [mine + theirs for mine, theirs in zip(self[:-2], other[:-2], strict=True)]
        return Tally(*totals, bins[order[starts]], np.add.reduceat(counts[order], starts))  # type: ignore[call-arg]

    def quantile(self, row: int, share: float) -> tuple[float, float] | tuple[None, None]:
        """Of the log Bayes factor, with an error from the spread of the nearby order statistics."""
        own = self.bins // (2 * HALF_RANGE) == row
        if not own.any():
            return None, None
        lower, counts = self.bins[own] % (2 * HALF_RANGE) - HALF_RANGE, self.counts[own]
        through = np.cumsum(counts)
        shares = share + np.array([-2, 0, 2]) * np.sqrt(share * (1 - share) / through[-1])
        ranks = shares.clip(0, 1) * through[-1]
        at = np.searchsorted(through, ranks)
        low, middle, high = np.sinh(
            (lower[at] + 1 - (through[at] - ranks) / counts[at]) / BINS_PER_UNIT
        )
        resolution = np.hypot(1, middle) / BINS_PER_UNIT / np.sqrt(12)
        return float(middle), float(np.hypot((high - low) / 4, resolution))


def selection(evidence: Evidence) -> NDArray[np.intp]:
    """The most probable row of each item, among those that have a probability."""
    return np.fmax(evidence.probability, -1.0).argmax(1)


def _log_bf(evidence: Evidence, against: str) -> Floats:
    if against in evidence.names:
        return evidence.log_bf - evidence.log_bf[:, [evidence.names.index(against)]]
    return evidence.log_bf_complement if against == "complement" else evidence.log_bf
