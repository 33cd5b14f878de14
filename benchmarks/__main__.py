"""Runs suites by name, or all of them, and prints Markdown tables."""

import argparse
from pathlib import Path

from benchmarks import (
    choosing,
    faults,
    groups,
    hosting,
    kmeans,
    large_k,
    neighbors,
    outliers,
    prediction,
    scaling,
    searching,
    siege,
    survey,
    tables,
    tiny,
)

SUITES = {
    suite.__name__: suite
    for module in (
        kmeans,
        large_k,
        tables,
        tiny,
        neighbors,
        searching,
        outliers,
        prediction,
        choosing,
        groups,
        faults,
        hosting,
        scaling,
        siege,
        survey,
    )
    for suite in module.SUITES
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(prog="scripts/bench", description=__doc__)
    parser.add_argument("suites", nargs="*", metavar="SUITE", help=", ".join(SUITES))
    parser.add_argument("--data", type=Path, required=True, help="the folder of public data sets")
    arguments = parser.parse_args()
    if unknown := set(arguments.suites) - set(SUITES):
        parser.error(f"no such suite: {', '.join(unknown)}")
    for name in arguments.suites or SUITES:
        SUITES[name](arguments.data)
