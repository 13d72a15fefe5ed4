"""The measurements as Markdown."""

import os
import platform
import re
import subprocess
import sys
from importlib.metadata import version
from pathlib import Path

from benchmarks.harness import Row, cores, r_version

LIBRARIES = ("jaxenc", "jax", "numpy", "scipy", "numpyro")
R_PACKAGES = ("rjags", "TruncatedNormal", "bain", "BFpack", "multinomineq", "lme4")
COLUMNS = """\
| Case | Cold, s | Compiling, s | Warm, s | Peak, MB | Peer | Figure | Target | Notes |
|---|--:|--:|--:|--:|---|--:|---|---|"""
LEGEND = """\
Each case has a fresh process and no compilation cache. *Cold* is its first call, with JAX already
imported; *compiling* is the part of that spent tracing and compiling; *warm* is the median of up
to five more calls, on new seeds; *peak* is the host's memory after the first. Peers are timed warm
too. jaxenc, plain JAX and NumPyro may use every core; the other peers' own code uses one. An
*error* is that of a log Bayes factor. Faults, wrong answers among them, are in bold."""


def machine() -> dict[str, str]:
    cpuinfo = Path("/proc/cpuinfo")
    model = cpuinfo.exists() and re.search(r"model name\s*: (.*)", cpuinfo.read_text())
    memory = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES") / 2**30
    devices = "import jax; print(jax.device_count(), 'x', jax.devices()[0].device_kind)"
    return {
        "Processor": f"{model[1] if model else platform.machine()}, {cores()} cores",
        "Memory": f"{memory:.0f} GiB",
        "Load before the run": f"{os.getloadavg()[0]:.1f}",
        "Devices": subprocess.check_output([sys.executable, "-c", devices], text=True).strip(),
        "Python": f"{platform.python_version()} on {platform.system()}",
        "Libraries": ", ".join(f"{name} {version(name)}" for name in LIBRARIES),
        "R packages": ", ".join(f"{name} {r_version(name) or 'absent'}" for name in R_PACKAGES),
    }


def introduction(machine: dict[str, str], quick: bool) -> str:
    facts = "\n".join(f"- {name}: {value}" for name, value in machine.items())
    caution = "\n\nThis is a quick run, which understates rates." * quick
    return f"# Benchmarks\n\n{facts}\n\n{LEGEND}{caution}"


def heading(docstring: str) -> str:
    title, _, explanation = docstring.strip().partition("\n\n")
    return f"\n## {title.removesuffix('.')}\n\n{explanation}\n\n{COLUMNS}"


def line(name: str, row: Row) -> str:
    cells = [
        f"{name}: {row.label}" if row.label else name,
        *map(number, (row.cold, row.compiling, row.warm, row.megabytes)),
        row.peer,
        "" if row.figure is None else f"{number(row.figure)} {row.unit}",
        target(row),
        "; ".join([*row.notes, *(f"**{fault}**" for fault in row.faults)]),
    ]
    return "| " + " | ".join(" ".join(cell.replace("|", r"\|").split()) for cell in cells) + " |"


def target(row: Row) -> str:
    if row.least is not None:
        text, met = f"at least {number(row.least)}", (row.figure or 0) >= row.least
    elif row.most is not None:
        text, met = f"at most {number(row.most)}", (row.figure or 0) <= row.most
    else:
        return ""
    return text if row.figure is None else f"{text}: {'met' if met else '**missed**'}"


def number(value: float | None) -> str:
    """Three significant digits."""
    if value is None:
        return ""
    for size, word in ((1e9, "billion"), (1e6, "million")):
        if value >= size:
            return f"{value / size:.3g} {word}"
    return f"{float(f'{value:.3g}'):,g}"
