"""Regression and analysis of covariance."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from jaxenc import limits
from jaxenc.arrays import Floats
from jaxenc.data.design import build_design
from jaxenc.data.formula import parse_formula
from jaxenc.data.rows import load_rows
from jaxenc.distributions.normal_posterior import NormalPosterior
from jaxenc.errors import InputError
from jaxenc.hypotheses.region import Hypothesis
from jaxenc.hypotheses.vocabulary import Vocabulary
from jaxenc.models.base import Encompassing
from jaxenc.models.normal_model import NormalModel, positive_or, residual_variance
from jaxenc.models.normal_prior import NormalPrior, coefficient_prior

ROWS_AT_ONCE = 4096  # a block whose QR decomposition stays in the cache


class LeastSquares(NamedTuple):
    """The sum of squares at any coefficients is `squares + |root @ coefficients - fitted|^2`."""

    root: Floats
    fitted: Floats
    squares: Floats  # NaN if the columns are collinear
    rows: Floats


class Linear(NormalModel):
    """A normal linear model with factors and covariates.

    A factor's levels are means, adjusted at the covariates' means.

    Parameters
    ----------
    data
        A path, a data frame or a mapping of columns.
    formula
        Such as ``"y ~ group + x1 + x2"``. ``C(x)`` makes a number column a factor.
    prior
        A `NormalPrior`; by default it is taken from the data.
    standardize
        Put the outcome and the covariates in standard deviations, so that slopes can be compared.
    """

    kind = "linear"
    prior_types = (NormalPrior,)

    def __init__(
        self,
        data: Any,
        formula: str,
        prior: NormalPrior | None = None,
        *,
        standardize: bool = False,
    ) -> None:
        parsed = parse_formula(formula)
        if parsed.outcome is None:
            raise InputError(f"The formula {formula!r} needs an outcome, as in 'y ~ x'.")
        if parsed.random:
            raise InputError(f"The formula {formula!r} has a random term; use Multilevel.")
        self.prior = self._checked(prior)
        self.rows = load_rows(
            data, numbers=[parsed.outcome], factors=parsed.factors, either=parsed.predictors
        )
        self.n, self.dropped = self.rows.n, self.rows.dropped
        design = build_design(parsed.terms, parsed.intercept, self.rows, standardize=standardize)
        self.coefficients = design.coefficients
        self.vocabulary = Vocabulary.of_parameters(design.names, design.margins)
        outcome = self.rows[parsed.outcome]
        if standardize and np.ptp(outcome):
            has_means = not self.coefficients.is_slope.all()
            outcome = (outcome - has_means * outcome.mean()) / outcome.std(ddof=1)
        self._matrix, self._outcome = design.matrix, outcome

        whole = _triangle(design.matrix, outcome)[None]
        self.statistics = LeastSquares(
            whole[:, :-1, :-1], whole[:, :-1, -1], whole[:, -1, -1] ** 2, np.array([float(self.n)])
        )

    def statistics_by(self, groups: np.ndarray, count: int) -> LeastSquares:
        columns, groups = self._whitened[:, groups >= 0], groups[groups >= 0]
        sums = [[np.bincount(groups, a * b, count) for a in columns] for b in columns]
        return self._from_products(np.transpose(sums), np.bincount(groups, minlength=count))

    def running_statistics(self) -> tuple[np.ndarray, LeastSquares]:
        rows, sizes = self._whitened.T, np.arange(1, self.rows.n + 1)
        limits.require_within(
            rows.size * rows.shape[1], limits.BATCH_VALUES, "rows times coefficients squared"
        )
        return sizes, self._from_products(
            np.cumsum(rows[:, :, None] * rows[:, None], axis=0), sizes
        )

    @cached_property
    def _whitened(self) -> Floats:
        """Orthonormal columns and the residuals, whose cross-products lose no digits."""
        columns = np.linalg.solve(self.statistics.root[0].T, self._matrix.T)
        return np.vstack([columns, self._outcome - self.statistics.fitted[0] @ columns])

    def _from_products(self, products: Floats, rows: np.ndarray) -> LeastSquares:
        sizes, axes = np.linalg.eigh(products[:, :-1, :-1])
        collinear = sizes[:, 0] <= 1e-12 * sizes[:, -1]
        lengths = np.sqrt(np.where(collinear[:, None], 1, sizes))
        root = lengths[:, :, None] * axes.mT
        explained = (products[:, -1:, :-1] @ axes)[:, 0] / lengths
        squares = products[:, -1, -1] - np.sum(explained**2, axis=1)
        squares *= squares > 1e-12 * products[:, -1, -1]
        return LeastSquares(
            root @ self.statistics.root,
            root @ self.statistics.fitted[0] + explained,
            np.where(collinear, np.nan, squares),
            rows.astype(float),
        )

    def encompass(
        self, hypotheses: Sequence[Hypothesis], statistics: LeastSquares, prior: NormalPrior
    ) -> Encompassing:
        prior = self._checked(prior)
        root, fitted, squares, rows = statistics
        magnitude = np.linalg.norm(fitted, axis=1) / np.sqrt(rows.clip(1))
        residual = residual_variance(squares, rows - root.shape[1], magnitude)
        df = positive_or("df", prior.df, np.ones_like(rows))
        scale = positive_or("scale", prior.scale, residual)
        unknown = np.isnan(scale) | (df + rows < 2)
        if len(rows) == 1 and unknown[0]:
            raise InputError(
                "The formula fits the outcome exactly, so there is no residual variance to learn "
                "from: the outcome is constant, or there are too few rows. Check the outcome's "
                "column, or set the prior's df and scale."
            )
        inverse, typical = np.linalg.inv(root), np.where(residual > 0, residual, scale)
        estimates = (inverse @ fitted[..., None])[..., 0]
        errors = np.sqrt(typical[:, None]) * np.linalg.norm(inverse, axis=2)
        normal, settings = coefficient_prior(
            self.coefficients, hypotheses, estimates, errors, typical, prior
        )
        total = np.where(unknown, np.nan, df + rows)
        posterior = NormalPosterior.of(normal, root, fitted, df * scale + squares, total)
        return Encompassing(normal, posterior, settings | {"df": df, "scale": scale})


def _triangle(matrix: Floats, outcome: Floats) -> Any:
    """The square R of the QR decomposition of the columns and the outcome."""
    size = matrix.shape[1]
    step, triangles = max(ROWS_AT_ONCE, 8 * size), [np.zeros((size + 1, size + 1))]
    for first in range(0, len(outcome), step):
        block = np.vstack([matrix[first : first + step].T, outcome[first : first + step]])
        triangles.append(np.asarray(np.linalg.qr(block.T, mode="r")))
    return np.linalg.qr(np.vstack(triangles[::-1]), mode="r")
