"""Running a study: find the work that is left, do it in chunks, and summarise the folder."""

import os
import re
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager
from datetime import timedelta
from pathlib import Path
from typing import Any

import jax
import polars as pl

from jaxenc.errors import InputError, require_whole
from jaxenc.progress import progress_bar
from jaxenc.studies.cell import Cell, Outline
from jaxenc.studies.designs import design_type
from jaxenc.studies.folder import Chunk, Folder, gaps
from jaxenc.studies.result import StudyResult
from jaxenc.studies.study import Procedure, Source, Study, Values, read_study
from jaxenc.studies.summary import grid_columns, summarise
from jaxenc.studies.workers import Recipe, Task, open_executor, results

LOG_INTERVAL = 30.0  # seconds between lines of progress, where there is no terminal for a bar


def run_study(
    study: Source,
    out: str | os.PathLike[str] | None = None,
    *,
    executor: Any = None,
    shard: str | None = None,
    replicates: int | None = None,
    save_replicates: bool = False,
    chunk_size: int | None = None,
    progress: bool = True,
) -> StudyResult:
    """Simulate data sets in every cell of a grid, and summarise their Bayes factors.

    Parameters
    ----------
    study : path or mapping
        A TOML file, or the same keys in a mapping; docs/studies.md lists them.
    out : path, optional
        The folder for summary.csv and the chunks. Work that it already holds is not done again.
    executor : optional
        A `concurrent.futures.Executor`, a Dask client or a Dask scheduler's address. By default,
        threads use all the local devices.
    shard : str, optional
        "i/n" does the i-th of n parts of the work, counting from 1.
    replicates : int, optional
        Overrides the study's number for each cell.
    save_replicates : bool
        Also write each replicate's results to replicates.parquet.
    chunk_size : int, optional
        Replicates in a chunk, rounded up to whole blocks. It changes no result.
    progress : bool
        Show the time remaining on standard error.
    """
    if out is None and (shard or save_replicates):
        raise InputError("shard and save_replicates need a folder: give `out` as well.")
    if not isinstance(out, str | os.PathLike | None):
        raise InputError(f"out is {out!r}; it must be the path of a folder.")
    return run(
        read_study(study, replicates), out, executor, shard, save_replicates, chunk_size, progress
    )


def run(
    study: Study,
    out: Any,
    executor: Any,
    shard: str | None = None,
    detailed: bool = False,
    chunk_size: int | None = None,
    progress: bool = False,
) -> StudyResult:
    procedure, replicates = study.procedure, study.replicates
    design = design_type(procedure.model)
    block = design.blocks[1]
    chunk_size = (
        2 * block
        if chunk_size is None
        else -(-require_whole("chunk_size", chunk_size) // block) * block
    )
    part, parts = _read_shard(shard)
    outlines = [outline_of(procedure, values) for values in study.cells()]
    recipes = {cell.key: Recipe(cell.key, procedure, cell.values) for cell in outlines}

    with ExitStack() as stack:
        pool = stack.enter_context(open_executor(executor))
        path = Path(stack.enter_context(tempfile.TemporaryDirectory()) if out is None else out)
        folder = Folder(path, procedure.identity(), recipes, detailed)
        finished = folder.finished(recipes, replicates)

        def own_gaps() -> Iterator[Chunk]:
            left = {key: list(gaps(Chunk(key, 0, replicates), finished[key])) for key in recipes}
            for position, key in enumerate(recipes):
                for gap in left[key]:
                    for index in range(gap.start // chunk_size, -(-gap.stop // chunk_size)):
                        if (position * -(-replicates // chunk_size) + index) % parts == part:
                            start = index * chunk_size
                            yield Chunk(
                                key, max(start, gap.start), min(start + chunk_size, gap.stop)
                            )

        work = sum(chunk.stop - chunk.start for chunk in own_gaps())
        tasks = (Task(recipes[chunk.cell], chunk, detailed) for chunk in own_gaps())
        with _reporter(work, progress) as report, closing(results(pool, tasks)) as arrivals:
            for chunk, tally, details in arrivals:
                folder.save(chunk, tally, details)
                report(chunk.stop - chunk.start)

        finished = folder.finished(recipes, replicates)
        missing = {
            key: replicates - sum(c.stop - c.start for c in finished[key]) for key in recipes
        }
        whole = (
            (position, cell, replicates, folder.total(finished[cell.key]))
            for position, cell in enumerate(outlines)
            if not missing[cell.key]
        )
        result = StudyResult(
            summarise(whole, procedure.thresholds),
            tuple(study.grid),
            tuple(key for key, values in study.grid.items() if len(values) > 1),
            design.size_key(study.grid),
            sum(missing.values()),
            work,
            None if out is None else path,
        )
        if result.complete and out is not None:
            folder.write(path / "summary.csv", result.to_frame().write_csv)
            if detailed:
                folder.write(
                    path / "replicates.parquet", _details(folder, outlines, finished).sink_parquet
                )
    return result


def outline_of(procedure: Procedure, values: Values) -> Outline:
    try:
        with jax.enable_x64(True):
            return Cell(procedure, values).outline()
    except InputError as error:
        where = ", ".join(f"{key} = {value}" for key, value in values.items())
        raise InputError(f"{error}\n(in the cell with {where})") from None


def _read_shard(shard: str | None) -> tuple[int, int]:
    match = re.fullmatch(r"(\d{1,9})/(\d{1,9})", "1/1" if shard is None else str(shard))
    if not match or not 1 <= int(match[1]) <= int(match[2]):
        raise InputError(f"shard is {shard!r}; write 'i/n' with i from 1 to n, as in '2/8'.")
    return int(match[1]) - 1, int(match[2])


@contextmanager
def _reporter(total: int, shown: bool) -> Iterator[Callable[[int], None]]:
    started = time.monotonic()
    done, next_line = 0, started + LOG_INTERVAL / 10

    def report(replicates: int) -> None:
        nonlocal done, next_line
        done, now = done + replicates, time.monotonic()
        if shown:
            bar(done / total)
        if (
            shown
            and now >= next_line
            and not sys.stderr.isatty()
            and "ipykernel" not in sys.modules
        ):
            left = timedelta(seconds=round((now - started) * (total / done - 1)))
            print(f"{done:,} of {total:,} replicates, {left} remaining", file=sys.stderr)
            next_line = now + LOG_INTERVAL

    with progress_bar(f"{total:,} replicates") as bar:
        yield report


def _details(
    folder: Folder, outlines: list[Outline], finished: dict[str, list[Chunk]]
) -> pl.LazyFrame:
    grid = pl.DataFrame(
        [grid_columns(cell.values) | {"cell": position} for position, cell in enumerate(outlines)],
        infer_schema_length=None,
    )
    return pl.concat(
        pl.scan_parquet(
            [folder.file(chunk, "parquet") for chunk in finished[cell.key]], glob=False
        ).select(
            *(pl.lit(value, grid.schema[name]).alias(name) for name, value in values.items()),
            pl.all(),
        )
        for cell, values in zip(outlines, grid.iter_rows(named=True), strict=True)
    )
