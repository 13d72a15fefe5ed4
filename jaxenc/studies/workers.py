"""Chunks computed on threads that share out the local devices, or by any other executor."""

import io
import itertools
import os
import threading
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import CancelledError, Executor, Future, ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from functools import lru_cache, reduce
from queue import Empty, SimpleQueue
from typing import Any, NamedTuple

import jax
import numpy as np
import polars as pl

from jaxenc.comparison.evidence import Evidence
from jaxenc.errors import InputError
from jaxenc.studies.cell import Cell
from jaxenc.studies.chunks import Chunk
from jaxenc.studies.study import Procedure, Values
from jaxenc.studies.tally import Tally, selection

# The host's share of the work holds Python's lock, so more threads than this gain nothing.
MOST_THREADS = 8
TICK = 0.5  # seconds
TASKS_IN_FLIGHT, DETAILED_TASKS_IN_FLIGHT = 1024, 64
DETAILS = ("log_complexity", "log_fit", "log_bf", "log_bf_se", "probability", "probability_se")


@dataclass(frozen=True)
class Recipe:
    """Enough to build a cell in another process. Recipes with one key build the same cell."""

    key: str
    procedure: Procedure = field(compare=False)
    values: Values = field(compare=False)


class Task(NamedTuple):
    recipe: Recipe
    chunk: Chunk
    detailed: bool


class Done(NamedTuple):
    chunk: Chunk
    tally: Tally
    details: bytes  # a Parquet file, or empty


def compute(task: Task) -> Done:
    _, start, stop = task.chunk
    procedure, tallies, details = task.recipe.procedure, [], []
    with jax.default_device(_thread.device):
        with _building:
            cell = _build(task.recipe)
        for block in cell.blocks(start, stop):
            _thread.pulse()
            evidence = cell.evidence(block, _thread.pulse)
            part = slice(max(start - block.start, 0), stop - block.start)
            tallies.append(Tally.of(evidence, part, procedure.against, procedure.thresholds))
            if task.detailed:
                details.append(_details(evidence, block, part, procedure.options.complements))
    file = io.BytesIO()
    if details:
        pl.concat(details).write_parquet(file)
    return Done(task.chunk, reduce(Tally.merge, tallies), file.getvalue())


@contextmanager
def open_executor(executor: Any) -> Iterator[Executor]:
    """From None, an executor, a Dask client or a Dask scheduler's address."""
    with ExitStack() as stack:
        if executor is None:
            executor = stack.enter_context(_local_threads())
        if isinstance(executor, str):
            executor = stack.enter_context(_dask_client(executor))
        if hasattr(executor, "get_executor"):
            executor = executor.get_executor(pure=False)
        if not isinstance(executor, Executor):
            raise InputError(
                f"executor is {executor!r}; give a concurrent.futures.Executor, a Dask client, or "
                "a Dask scheduler's address."
            )
        yield executor


def results(
    executor: Executor, tasks: Iterable[Task], tick: Callable[[], None]
) -> Generator[Done, None, None]:
    """In the order in which they finish, with a bounded number of tasks submitted.

    The wait is cut short now and then, for `tick` and because an endless one can miss Ctrl-C.
    """
    running: set[Future[Done]] = set()
    finished: SimpleQueue[Future[Done]] = SimpleQueue()

    def next_done() -> Done:
        while True:
            try:
                future = finished.get(timeout=TICK)
            except Empty:
                tick()
            else:
                running.remove(future)
                return future.result()

    try:
        for task in tasks:
            running.add(future := executor.submit(compute, task))
            future.add_done_callback(finished.put)
            if len(running) >= (DETAILED_TASKS_IN_FLIGHT if task.detailed else TASKS_IN_FLIGHT):
                yield next_done()
        while running:
            yield next_done()
    finally:
        for future in running:
            future.cancel()


class _Thread(threading.local):
    """Each thread that computes keeps to one device, and the threads take the devices in turn."""

    turns = itertools.count()

    def __init__(self) -> None:
        self.stopping = threading.Event()
        self._turn = next(self.turns)

    @property
    def device(self) -> Any:
        return jax.local_devices()[self._turn % jax.local_device_count()]

    def pulse(self, share_done: float = 0.0) -> None:
        if self.stopping.is_set():
            raise CancelledError


_thread = _Thread()
_building = threading.Lock()


@lru_cache(maxsize=4 * MOST_THREADS)
def _build(recipe: Recipe) -> Cell:
    return Cell(recipe.procedure, recipe.values)


@contextmanager
def _local_threads() -> Iterator[Executor]:
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    threads = max(jax.local_device_count(), min(cores or 1, MOST_THREADS))
    stopping = threading.Event()
    pool = ThreadPoolExecutor(threads, "jaxenc", setattr, (_thread, "stopping", stopping))
    try:
        yield pool
    finally:
        # After Ctrl-C, control returns at once, and each thread ends at its next pulse.
        stopping.set()
        pool.shutdown(wait=False, cancel_futures=True)


def _dask_client(address: str) -> Any:
    try:
        from distributed import Client
        from distributed.comm import resolve_address
    except ImportError:
        raise InputError("A scheduler needs Dask: pip install 'jaxenc[dask]'.") from None
    try:
        # A client with a malformed address would take a minute to close.
        resolve_address(address)
        return Client(address, set_as_default=False)
    except (OSError, ValueError) as error:
        raise InputError(
            f"Cannot reach a Dask scheduler at {address!r}: {error}. Give the address that "
            "`dask scheduler` prints, which has the form tcp://HOST:PORT."
        ) from None


def _details(evidence: Evidence, block: range, part: slice, complements: bool) -> pl.DataFrame:
    """A row for each replicate and hypothesis."""
    rows, failed = np.arange(len(evidence.names)), evidence.failed[part, None]
    estimates = DETAILS + ("log_bf_complement", "log_bf_complement_se") * complements
    columns = {
        "replicate": np.asarray(block[part])[:, None],
        "hypothesis": np.array(evidence.names),
        **{name: getattr(evidence, name)[part] for name in estimates},
        "selected": (selection(evidence)[part, None] == rows) & ~failed,
        "precision_met": evidence.precision_met[part],
        "failed": failed,
    }
    flat = (column.ravel() for column in np.broadcast_arrays(*columns.values()))
    return pl.DataFrame(dict(zip(columns, flat, strict=True)), nan_to_null=True)
