"""The hypotheses whose Bayes factors Klugkist et al. (2005) show to be virtually objective."""

import math
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Hashable
from typing import Any

from jaxenc.hypotheses.polynomial import Polynomial, clear_denominators
from jaxenc.hypotheses.region import (
    Affine,
    Constraint,
    Hypothesis,
    Parameter,
    Share,
    constraints_of,
    is_linear,
    leaves_of,
)

MOST_MONOMIALS = 1000


def is_objective(
    hypothesis: Hypothesis,
    prior_class: Callable[[Parameter], Hashable] = lambda parameter: parameter,
    contrasts: Collection[int] = (),
) -> bool:
    """Whether every constraint compares equally many summands or factors that share a prior.

    These are the paper's (6) and (7). Parameters share a prior if `prior_class` says the same of
    them, and the cells of a table always do. `contrasts` lists the parameters that are already
    differences between levels that share one.
    """
    return not hypothesis.equalities and all(
        _is_balanced(constraint, prior_class, contrasts)
        for constraint in constraints_of(hypothesis.region)
    )


def _is_balanced(
    constraint: Constraint, prior_class: Callable[[Parameter], Hashable], contrasts: Collection[int]
) -> bool:
    form = constraint.form
    leaves: list[Any] = list(leaves_of(form))
    if isinstance(leaves[0], Share):
        if is_linear(constraint) and len({share.given for share in leaves}) == 1:
            return not form.constant and _mirrors(_cell_weights(form))
        return _products_mirror(form)
    if form.constant or len(set(map(prior_class, leaves))) > 1:
        return False
    if not is_linear(constraint):
        return _products_mirror(form)
    # A repeated summand counts each time, so that a - b > b - c is balanced.
    weights = [weight for _, weight in form.terms]
    cancels = abs(math.fsum(weights)) <= 1e-12 * max(map(abs, weights))
    return cancels or all(parameter.index in contrasts for parameter in leaves)


def _cell_weights(form: Affine) -> list[float]:
    weights: dict[int, float] = defaultdict(float)
    for share, weight in form.terms:
        assert isinstance(share, Share)
        for cell in share.cells:
            weights[cell] += weight
    return [weight for weight in weights.values() if weight]


def _products_mirror(form: Affine) -> bool:
    """Whether both sides hold equally many products, all with the same sizes of cell sets."""
    atoms: dict[Any, int] = defaultdict(lambda: len(atoms))

    def expand(leaf: Parameter | Share) -> tuple[Polynomial, Polynomial]:
        if isinstance(leaf, Share):
            return {(atoms[leaf.cells],): 1}, {(atoms[leaf.given],): 1}
        return {(atoms[leaf],): 1}, {(): 1}

    polynomial = clear_denominators(form, expand, MOST_MONOMIALS)
    if polynomial is None:
        return False
    sizes = [len(atom) if isinstance(atom, frozenset) else 1 for atom in atoms]
    shapes = {tuple(sorted(sizes[atom] for atom in monomial)) for monomial in polynomial}
    # Powers matter to parameters: a*a > b*c is not an even bet.
    powers = {len(set(monomial)) for monomial in polynomial}
    of_cells = any(isinstance(atom, frozenset) for atom in atoms)
    return len(shapes) == 1 and (of_cells or len(powers) == 1) and _mirrors(polynomial.values())


def _mirrors(weights: Collection[Any]) -> bool:
    return Counter(weights) == Counter(-weight for weight in weights)
