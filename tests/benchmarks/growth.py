"""Time and memory at ten times the usual size, and long signals."""

import re
import resource
import time
from functools import partial

import numba
import numpy as np
import psutil
import scipy.sparse as sp
import specialists
from methods import METHODS
from timing import ms, patiently, row, timed

import convexreg as cr

SIZES = {"taller": [(3000, 200), (30_000, 200)], "wider": [(200, 3000), (200, 30_000)]}


def measured(work):
    """(seconds, the growth of the process at its peak, in bytes)"""
    before, start = psutil.Process().memory_info().rss, time.perf_counter()
    work()
    return time.perf_counter() - start, 1024 * resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - before


def growth(options):
    row("one fit", "ms", "at ten times the size", "times as long", "peak memory there, over X's 48 MB", header=True)
    for name, (kind, build) in METHODS.items():
        for way, sizes in SIZES.items():
            if re.search(options.only, label := f"{name}, {way}"):
                found = []
                for n, p in sizes:
                    X = specialists.correlated(n, p, 0.5, rng := np.random.default_rng(options.seed))
                    method = build(X, specialists.response(X, kind, rng))
                    work = partial(specialists.ours, method, specialists.grid(method, 1))
                    found.append(timed(work, 0.1)[0])
                peak = patiently(partial(measured, work), options.limit, 1e-9)[1][1]
                row(label, *map(ms, found), f"{found[1] / found[0]:.1f}", f"{peak / X.nbytes:.1f}")


@numba.njit
def direct_scan(y, lam):
    """argmin |y - x|^2 / 2 + lam |diff x|_1, by the method of Condat (2013), as one loop over pieces."""
    x, start, entering = np.empty(len(y)), 0, 0.0
    while start < len(y):
        # The piece's value lies in [least, most], and ends where a bound on the running sum closes that range.
        least, most, at_least, at_most, total, end = -np.inf, np.inf, start, start, entering, start
        while end < len(y):
            total += y[end]
            width, count = lam * (end < len(y) - 1), end - start + 1
            low, high = (total - width) / count, (total + width) / count
            if high < least or low > most:
                break
            if low >= least:
                least, at_least = low, end
            if high <= most:
                most, at_most = high, end
            end += 1
        last, value, entering = (at_most, most, -lam) if end < len(y) and low > most else (at_least, least, lam)
        x[start : last + 1], start = value, last + 1
    return x


def signals(options):
    row("100,000 points", "seeds", "ours, slowest ms", "direct scan, ms", header=True)
    n, seeds = 100_000, range(options.seed, options.seed + 5)
    for order, label in {1: "total variation", 2: "linear trend filter"}.items():
        for strength in ("lambda_max / 20", "1000"):
            ours, scans = [], []
            for seed in seeds:
                rng = np.random.default_rng(seed)
                levels, at = 2 * rng.normal(size=20), np.linspace(0, 19.999, n)
                y = (levels[at.astype(int)] if order == 1 else np.interp(at, range(20), levels)) + rng.normal(size=n)
                model = partial(cr.trend_filter, sp.eye_array(n, format="csc"), y, order, intercept=False)
                lam = 1000 if strength == "1000" else model().lambda_max / 20
                seconds, fit = timed(lambda model=model, lam=lam: model().solve(lam=lam), 0.2)
                ours.append(seconds)
                if order == 1:
                    direct_scan(y[:9], 1.0)
                    seconds, theirs = timed(partial(direct_scan, y, lam / 2.0), 0.05)
                    np.testing.assert_allclose(fit.coef, theirs, atol=1e-9)
                    scans.append(seconds)
            row(f"{label}, lam = {strength}", len(seeds), ms(max(ours)), ms(max(scans)) if scans else "")
