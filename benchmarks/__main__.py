"""Time jaxenc beside its targets and its peers, and print Markdown tables.

The exit status is 1 if a case failed or its answer was wrong or imprecise. A missed target is
only marked, since it depends on the machine.
"""

import argparse
import json
import sys
import time
from dataclasses import asdict
from pathlib import Path

from benchmarks import report, suite


def main() -> int:
    parser = argparse.ArgumentParser("python -m benchmarks", description=__doc__)
    add = parser.add_argument
    add("--only", action="append", metavar="TEXT", help="cases whose names hold this; repeatable")
    add("--list", action="store_true", help="print the names of the cases")
    add("--quick", action="store_true", help="a tenth of the draws, and one warm call")
    add(
        "--shared",
        type=Path,
        default=suite.ROOT.parent / "shared",
        metavar="DIR",
        help="a folder that holds rats.csv and estimates.json (default: ../shared)",
    )
    add("--json", type=Path, metavar="FILE", help="also write the measurements here")
    arguments = parser.parse_args()
    if arguments.list:
        print(*suite.CASES, sep="\n")
        return 0
    names = suite.select(arguments.only or [""])
    if not names:
        parser.error(f"no case's name holds {' or '.join(arguments.only)}; --list shows them")

    started, machine, results = time.perf_counter(), report.machine(), {}
    print(report.introduction(machine, arguments.quick))
    for area in suite.AREAS:
        if chosen := [name for name in names if name in area.CASES]:
            print(report.heading(area.__doc__ or ""), flush=True)
        for name in chosen:
            results[name] = suite.run_apart(name, arguments.quick, arguments.shared.resolve())
            print(*(report.line(name, row) for row in results[name]), sep="\n", flush=True)
    print(f"\nThe run took {time.perf_counter() - started:.0f} s.")
    if arguments.json:
        cases = {name: [asdict(row) for row in rows] for name, rows in results.items()}
        everything = {"machine": machine, "quick": arguments.quick, "cases": cases}
        arguments.json.write_text(json.dumps(everything, indent=1))
    return int(any(row.faults for rows in results.values() for row in rows))


if __name__ == "__main__":
    sys.exit(main())
