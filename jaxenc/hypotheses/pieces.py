"""Regions with `or` in them, cut into pieces that have none."""

from functools import lru_cache
from itertools import islice

from jaxenc.hypotheses.feasibility import branches
from jaxenc.hypotheses.region import Constraint, Region
from jaxenc.hypotheses.space import Space

Piece = tuple[Constraint, ...]


def disjoint_pieces(
    region: Region, limit: int, equalities: tuple[Constraint, ...] = ()
) -> list[Piece] | None:
    """Disjoint conjunctions whose union is the region, or None if that takes more than `limit`.

    No piece is empty or has a redundant constraint, within the equalities.
    """
    pieces = _pieces(region, limit, equalities)
    return None if pieces is None else list(pieces)


@lru_cache(maxsize=1024)
def _pieces(
    region: Region, limit: int, equalities: tuple[Constraint, ...]
) -> tuple[Piece, ...] | None:
    space = Space(region, equalities)
    if space.whole is None:
        return ()
    leaves = list(islice(branches(region, space, space.whole), limit + 1))
    if len(leaves) > limit or None in leaves:
        return None
    return tuple(space.needed(leaf, space.whole) for leaf in leaves if leaf is not None)
