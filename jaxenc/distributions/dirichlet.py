"""The Dirichlet distribution of a table's cells, as independent gammas over their total."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from jaxenc.arrays import Array, library_of
from jaxenc.batch import take
from jaxenc.distributions.dirichlet_atoms import Atoms, expand
from jaxenc.distributions.dirichlet_vectors import DrawnGammas, LogGammas
from jaxenc.distributions.families import BetaFamily, GammaFamily
from jaxenc.hypotheses.region import (
    Cells,
    Constraint,
    Region,
    Share,
    Variable,
    distinct_constraints,
)
from jaxenc.sampling import dirichlet as sampling
from jaxenc.sampling.variates import Key
from jaxenc.trees import node

TRIAL_DRAWS = 4096
TOLERATED_TIES = 5e-4


@node
@dataclass(frozen=True)
class Dirichlet:
    """`shape` is (items, atoms). Once narrowed, it knows the constraints that set its work."""

    shape: Any
    atoms: Atoms = field(metadata={"static": True})
    constraints: tuple[Constraint, ...] = field(default=(), metadata={"static": True})

    @staticmethod
    def of_cells(shape: NDArray[np.float64]) -> Dirichlet:
        return Dirichlet(shape, Atoms.one_per_cell(shape.shape[1]))

    @property
    def latent_size(self) -> int:
        return len(self.atoms.cells)

    @property
    def work(self) -> float:
        if sampling.needs_logs(self.shape):
            return self.latent_size / 2 + self._monomials / 4
        return max(self.latent_size / 4, 1)

    @property
    def values_per_draw(self) -> float:
        return max(self.latent_size, self._monomials / 16)

    def draw(self, key: Key, chains: int) -> tuple[DrawnGammas, Array]:
        in_logs = library_of(key).in_any_item(sampling.needs_logs(self.shape))
        draws, valid = sampling.draw_gammas(key, self.shape, chains, in_logs)
        return DrawnGammas(self.atoms, draws, self.shape, in_logs), valid

    def from_latent(self, latent: Array) -> tuple[LogGammas, Array]:
        logs, log_weights = sampling.log_gammas_from_normals(self.shape, latent.astype(float))
        return LogGammas(self.atoms, logs), log_weights

    def narrow(self, regions: Sequence[Region]) -> Dirichlet:
        constraints = distinct_constraints(regions)
        atoms = Atoms.coarsest(constraints)
        if not atoms.cells:  # nothing depends on the cells, but something has to be drawn
            atoms = Atoms(self.atoms.cells[:1])
        return Dirichlet(self._shapes_of(atoms.cells), atoms, constraints)

    def coarsen(self, region: Region) -> Dirichlet:
        """Like `narrow`, but with an atom for the cells that cancel, so that it has `values`."""
        narrowed = self.narrow([region])
        rest = frozenset().union(*self.atoms.cells).difference(*narrowed.atoms.cells)
        cells = (*narrowed.atoms.cells, rest) if rest else narrowed.atoms.cells
        return Dirichlet(self._shapes_of(cells), Atoms(cells), narrowed.constraints)

    def fill_in(self, coarse: Dirichlet, vectors: NDArray, rng: np.random.Generator) -> NDArray:
        """Share out each atom's probability among its cells, which is independent of all else."""
        filled = np.empty((len(vectors), self.latent_size))
        for total, cells in zip(vectors.T, coarse.atoms.cells, strict=True):
            rows = list(self.atoms.rows_of(cells))
            filled[:, rows] = total[:, None] * rng.dirichlet(self.shape[0, rows], len(vectors))
        return filled

    def family(self, variables: Sequence[Variable]) -> BetaFamily | GammaFamily | None:
        shares = [variable for variable in variables if isinstance(variable, Share)]
        if not shares or len(shares) < len(variables):
            return None
        events, givens = [share.cells for share in shares], [share.given for share in shares]
        if not all(map(self.atoms.make_up, events)):
            return None
        if _are_disjoint(givens) and all(map(self.atoms.make_up, givens)):
            others = [share.given - share.cells for share in shares]
            return BetaFamily(self._shapes_of(events), self._shapes_of(others))
        if len(set(givens)) == 1 and _are_disjoint(events):
            return GammaFamily(self._shapes_of(events))
        return None

    def is_exchangeable(self, variables: Sequence[Variable]) -> bool:
        family = self.family(variables)
        return family is not None and all(
            np.allclose(shape, shape[:, :1], rtol=1e-13, atol=0) for shape in family
        )

    def blocks(self, parts: Sequence[Region]) -> list[list[int]]:
        """Parts are independent if they rest on different gammas."""
        blocks: list[tuple[list[int], set[int]]] = []
        for position, part in enumerate(parts):
            support = (cells for c in distinct_constraints([part]) for cells in expand(c).support)
            members, cells = [position], set[int]().union(*support)
            for block in [block for block in blocks if not cells.isdisjoint(block[1])]:
                blocks.remove(block)
                members, cells = block[0] + members, block[1] | cells
            blocks.append((members, cells))
        return sorted(sorted(members) for members, _ in blocks)

    def can_decide(self, constraint: Constraint) -> bool:
        """Whether rounding seldom hides the side of a constraint that the first item falls on."""
        if expand(constraint).polynomial is not None:
            return True
        narrowed = take(self.narrow([constraint]), 0)
        if narrowed.shape.min() >= sampling.PLAIN_SHAPES[0]:
            return True
        trial = np.random.default_rng(0).standard_normal((narrowed.latent_size, TRIAL_DRAWS))
        with np.errstate(all="ignore"):
            margin = narrowed.from_latent(trial)[0].margins((constraint,))
        return bool(np.isnan(margin).mean() <= TOLERATED_TIES)

    @property
    def _monomials(self) -> int:
        return sum(len(expand(constraint).polynomial or ()) for constraint in self.constraints)

    def _shapes_of(self, sets: Iterable[Cells]) -> NDArray[np.float64]:
        sums = [self.shape[:, self.atoms.rows_of(cells)].sum(axis=1) for cells in sets]
        return np.stack(sums, axis=1)


def _are_disjoint(sets: Sequence[Cells]) -> bool:
    return sum(map(len, sets)) == len(set[int]().union(*sets))
