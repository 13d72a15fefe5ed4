"""Regions with `or` in them, cut into pieces that have none."""

from functools import lru_cache
from itertools import islice

from jaxenc.hypotheses.feasibility import branches
from jaxenc.hypotheses.inequalities import FEW_ROWS, MOST_ROWS_TO_THIN
from jaxenc.hypotheses.ordering import Ordering
from jaxenc.hypotheses.region import Constraint, Region
from jaxenc.hypotheses.space import Space

Piece = tuple[Constraint, ...]


@lru_cache(maxsize=1024)
def disjoint_pieces(
    region: Region, limit: int, equalities: tuple[Constraint, ...] = ()
) -> tuple[Piece, ...] | None:
    """Disjoint conjunctions whose union is the region, or None if that takes more than `limit`.

    Within the equalities, no piece is empty. None has a redundant constraint either, unless it
    would take hundreds of linear programs to be sure.
    """
    space = Space(region, equalities)
    if space.whole is None:
        return ()
    leaves = list(islice(branches(region, space, space.whole), limit + 1))
    if len(leaves) > limit or None in leaves:
        return None
    pieces = [leaf for leaf in leaves if leaf is not None]
    cheap = isinstance(space.whole, Ordering) or sum(map(len, pieces)) <= MOST_ROWS_TO_THIN
    return tuple(
        space.needed(piece, space.whole) if cheap or len(piece) <= FEW_ROWS else piece
        for piece in pieces
    )
