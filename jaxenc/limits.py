"""The sizes beyond which input is refused at once, all well above real use."""

from jaxenc.errors import InputError

PARAMETERS = 2_000
DRAWN_PARAMETERS = 100_000
TABLE_CELLS = 100_000
RANDOM_EFFECTS = 8
HYPOTHESES = 1_000
CONSTRAINTS = 10_000
TERMS = 200_000
CHARACTERS = 500_000
NESTING = 50
GRID_CELLS = 100_000
BATCH_VALUES = 100_000_000  # the matrices of all the steps of accumulating evidence
REPLICATES = 10**12
SIMULATED_VALUES = 20_000_000


def require_within(count: int, limit: int, what: str) -> None:
    if count > limit:
        raise InputError(f"There are {count:,} {what}; jaxenc takes at most {limit:,}.")
