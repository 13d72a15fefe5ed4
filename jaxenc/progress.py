"""A progress bar on standard error, which appears only once a run has proved long."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import cache

PATIENCE = 1.5  # seconds


@contextmanager
def progress_bar(description: str) -> Iterator[Callable[[float], None]]:
    """Yields a function that takes the share of the work done."""
    started = time.monotonic()
    with ExitStack() as stack:

        @cache
        def bar() -> Callable[[float], None]:
            from rich.console import Console
            from rich.progress import Progress

            console = Console(file=sys.stderr)
            shown = console.is_terminal or console.is_jupyter
            progress = Progress(
                console=console, transient=True, redirect_stdout=False, disable=not shown
            )
            task = stack.enter_context(progress).add_task(description, total=1.0)
            return lambda share: progress.update(task, completed=share)

        def report(share: float) -> None:
            if time.monotonic() - started > PATIENCE:
                bar()(share)

        yield report
