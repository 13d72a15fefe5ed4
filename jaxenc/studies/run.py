"""Running a study: find the work that is left, do it in chunks, and summarise the folder."""

import os
import sys
import tempfile
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, closing, contextmanager
from datetime import timedelta
from pathlib import Path
from typing import Any

import polars as pl

from jaxenc.data.spreadsheet import to_csv
from jaxenc.errors import InputError
from jaxenc.progress import progress_bar
from jaxenc.studies.cell import Cell, Outline
from jaxenc.studies.chunks import Chunk, Division
from jaxenc.studies.folder import REPLICATES, SUMMARY, Folder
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
    procedure = study.procedure
    outlines = [outline_of(procedure, values) for values in study.cells()]
    recipes = {cell.key: Recipe(cell.key, procedure, cell.values) for cell in outlines}
    division = Division(procedure.design, len(recipes), study.replicates, chunk_size, shard)

    with ExitStack() as stack:
        pool = stack.enter_context(open_executor(executor))
        path = Path(stack.enter_context(tempfile.TemporaryDirectory()) if out is None else out)
        folder = Folder(path, procedure.identity(), recipes, detailed)

        finished = folder.finished(recipes, study.replicates)
        work = _length(division.left(finished))
        tasks = (Task(recipes[chunk.cell], chunk, detailed) for chunk in division.left(finished))
        with (
            _reporter(work, progress) as report,
            closing(results(pool, tasks, lambda: report(0))) as arrivals,
        ):
            for chunk, tally, details in arrivals:
                folder.save(chunk, tally, details)
                report(_length([chunk]))

        finished = folder.finished(recipes, study.replicates)
        missing = {key: study.replicates - _length(chunks) for key, chunks in finished.items()}
        whole = (
            (position, cell, folder.total(finished[cell.key]))
            for position, cell in enumerate(outlines)
            if not missing[cell.key]
        )
        rows = summarise(whole, study.replicates, procedure)
        if out is not None and not any(missing.values()):
            folder.save_text(SUMMARY, to_csv(_frame(rows)))
            if detailed:
                merged = _details(folder, outlines, finished)
                folder.write(path / REPLICATES, merged.sink_parquet)
    return StudyResult(
        rows,
        grid_columns=tuple(study.grid),
        varied=study.varied,
        size_column=procedure.design.size_key(study.grid),
        against=procedure.against,
        missing=sum(missing.values()),
        computed=work,
        folder=None if out is None else path,
    )


def outline_of(procedure: Procedure, values: Values) -> Outline:
    try:
        return Cell(procedure, values).outline()
    except InputError as error:
        where = ", ".join(f"{key} = {value}" for key, value in values.items())
        raise InputError(f"{error}\n(in the cell with {where})") from None


def _length(chunks: Iterable[Chunk]) -> int:
    return sum(chunk.stop - chunk.start for chunk in chunks)


def _frame(rows: list[Values]) -> pl.DataFrame:
    return pl.DataFrame(rows, infer_schema_length=None, strict=False)


@contextmanager
def _reporter(total: int, shown: bool) -> Iterator[Callable[[int], None]]:
    started = time.monotonic()
    logged = shown and not sys.stderr.isatty() and "ipykernel" not in sys.modules
    done, next_line = 0, started + LOG_INTERVAL / 10

    def report(replicates: int) -> None:
        nonlocal done, next_line
        done, now = done + replicates, time.monotonic()
        if shown:
            bar(done / total)
        if logged and replicates and now >= next_line:
            left = timedelta(seconds=round((now - started) * (total / done - 1)))
            print(f"{done:,} of {total:,} replicates, {left} remaining", file=sys.stderr)
            next_line = now + LOG_INTERVAL

    with progress_bar(f"{total:,} replicates") as bar:
        yield report


def _details(
    folder: Folder, outlines: list[Outline], finished: dict[str, list[Chunk]]
) -> pl.LazyFrame:
    grid = _frame([grid_columns(cell.values) | {"cell": at} for at, cell in enumerate(outlines)])
    return pl.concat(
        pl.scan_parquet(
            [folder.file(chunk, "parquet") for chunk in finished[cell.key]], glob=False
        ).select(
            *(pl.lit(value, grid.schema[name]).alias(name) for name, value in values.items()),
            pl.all(),
        )
        for cell, values in zip(outlines, grid.iter_rows(named=True), strict=True)
    )
