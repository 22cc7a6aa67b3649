"""Time convexreg's public interface beside its peers, in one run and with equal threads.

    python tests/benchmarks/run.py [SUITE ...] [--seed 1] [--other-shapes]
        [--threads 1] [--rscript PATH] [--adelie-python PATH] [--patience 4.5] [--limit 20]

It prints Markdown tables. A peer that is missing is left out, and named.
"""

import argparse
import os
import sys

parser = argparse.ArgumentParser(description=__doc__)
SUITES = [
    "specialists",
    "tasks",
    "path",
    "single",
    "declared",
    "small",
    "typed",
    "others",
    "signals",
    "growth",
    "tools",
    "scale",
]
parser.add_argument("suites", nargs="*", default=SUITES, help=" ".join(SUITES))
parser.add_argument("--seed", type=int, default=0)
parser.add_argument("--threads", type=int, default=1)
parser.add_argument("--other-shapes", action="store_true", help="shapes that were never tuned to")
parser.add_argument("--rscript", help="an Rscript that has glmnet and quantreg")
parser.add_argument("--adelie-python", help="a Python that has adelie, which needs NumPy 1")
parser.add_argument("--patience", type=float, default=4.5, help="a peer is stopped at this many times our time")
parser.add_argument("--limit", type=float, default=20, help="seconds after which plain cvxpy is stopped")
parser.add_argument("--only", default="", help="run just the rows whose label has this text")

if __name__ == "__main__":
    options = parser.parse_args()
    for name in ("OPENBLAS", "OMP", "MKL", "NUMBA", "RAYON"):  # before any library reads them
        os.environ[f"{name}_NUM_THREADS"] = str(options.threads)
    import declared
    import growth
    import lasso
    import others
    import specialists
    import tools

    suites = {"path": lasso.paths, "single": lasso.singles, "declared": declared.large, "small": declared.small}
    suites |= {
        "specialists": specialists.specialists,
        "others": others.others,
        "tools": tools.tools,
        "scale": tools.scale,
    }
    suites |= {"signals": growth.signals, "growth": growth.growth, "typed": declared.typed, "tasks": specialists.tasks}
    for suite in options.suites:
        print(f"\n## {suite}\n")
        suites[suite](options)
        sys.stdout.flush()
