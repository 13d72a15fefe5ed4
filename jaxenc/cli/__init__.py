"""The command line. It imports JAX, Polars and NumPy only once a command runs."""

import sys

from jaxenc.errors import ConvergenceError, InputError


def main() -> None:
    """Run a command, and end every foreseeable failure with a message instead of a traceback."""
    from jaxenc.cli import process

    process.prepare()

    from jaxenc.cli.app import app

    try:
        app(prog_name="jaxenc")
    except (InputError, ConvergenceError, OSError) as error:
        print(f"Error: {error}", file=sys.stderr)
        sys.exit(2 if isinstance(error, InputError) else 1)
