"""How a study's replicates are divided into chunks, and the chunks among shards."""

import re
from bisect import bisect_right
from collections.abc import Iterator, Mapping, Sequence
from itertools import chain, count, pairwise
from math import gcd
from typing import NamedTuple

from jaxenc.errors import InputError, require_whole
from jaxenc.studies.designs.base import Design

LEAST_CHUNKS = 16  # where blocks allow, so that a short study is shared out and shows progress


class Chunk(NamedTuple):
    """The replicates of a cell from `start` up to, but not including, `stop`."""

    cell: str
    start: int
    stop: int


class Division:
    """Depends on the study alone, not on what is finished, so shards agree on who does what."""

    def __init__(
        self, design: type[Design], cells: int, replicates: int, size: int | None, shard: str | None
    ) -> None:
        if size is None:
            size = max(1, min(design.chunk_size, cells * replicates // LEAST_CHUNKS))
        size = require_whole("chunk_size", size)
        smallest, largest = design.blocks
        step = -(-size // largest) * largest
        doubling = (1 << power for power in range(largest.bit_length() - 1))
        self._early = [edge for edge in doubling if max(size, smallest) <= edge < replicates]
        self._later = range(step, replicates, step)
        self._replicates = replicates
        match = re.fullmatch(r"(\d{1,9})/(\d{1,9})", "1/1" if shard is None else str(shard))
        if not match or not 1 <= int(match[1]) <= int(match[2]):
            raise InputError(f"shard is {shard!r}; write 'i/n' with i from 1 to n, as in '2/8'.")
        self._shard, self._shards = int(match[1]) - 1, int(match[2])

    def left(self, finished: Mapping[str, Sequence[Chunk]]) -> Iterator[Chunk]:
        """What this shard has yet to do, given every cell's finished chunks in order."""
        # A stride prime to the number of shards gives each a share of the dear cells too.
        stride = next(each for each in count(len(finished)) if gcd(each, self._shards) == 1)
        for position, (cell, done) in enumerate(finished.items()):
            edges = chain([0], self._early, self._later, [self._replicates])
            for index, (start, stop) in enumerate(pairwise(edges)):
                if (index * stride + position) % self._shards == self._shard:
                    yield from _gaps(Chunk(cell, start, stop), done)


def _gaps(wanted: Chunk, done: Sequence[Chunk]) -> Iterator[Chunk]:
    reached = wanted.start
    position = bisect_right(done, reached, key=lambda chunk: chunk.stop)
    while position < len(done) and done[position].start < wanted.stop:
        if reached < done[position].start:
            yield Chunk(wanted.cell, reached, done[position].start)
        reached, position = done[position].stop, position + 1
    if reached < wanted.stop:
        yield wanted._replace(start=reached)
