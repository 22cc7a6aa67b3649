"""Data, a stopwatch and a table row."""

import math
import multiprocessing
import time
import warnings

import numpy as np


def problem(n, p, correlation, seed, order="C"):
    """Gaussian columns, 20 true coefficients at most, and a signal-to-noise ratio of 3."""
    rng = np.random.default_rng([seed, n, p])
    X = rng.normal(size=(p, n))
    if correlation == "AR":
        for j in range(1, p):
            X[j] = 0.7 * X[j - 1] + 0.51**0.5 * X[j]
    elif correlation == "equal":
        X = (X + rng.normal(size=n)) * 0.5**0.5
    used = rng.choice(p, min(20, p // 2), replace=False)
    signal = rng.normal(size=len(used)) @ X[used]
    return np.asarray(X.T, order=order), signal + rng.normal(size=n) * signal.std() / 3**0.5


def timed(work, budget=0.5):
    """(least time, result): at least one run, and more while they fit in the budget."""
    times = []
    while sum(times) < budget and len(times) < 200:
        start = time.perf_counter()
        result = work()
        times.append(time.perf_counter() - start)
    return min(times), result


def patiently(work, limit, budget=0.3):
    """`timed` in a forked process; (limit, None) if a run takes longer than that."""
    receiver, sender = multiprocessing.Pipe(False)

    def child():
        warnings.simplefilter("ignore")
        try:
            sender.send(timed(work, budget))
        except Exception:  # a peer that fails has no time
            sender.send((math.inf, None))

    process = multiprocessing.get_context("fork").Process(target=child)
    process.start()
    outcome = receiver.recv() if receiver.poll(limit + 2 * budget) else (limit, None)
    process.kill()
    process.join()
    return outcome


def row(*cells, header=False):
    print("| " + " | ".join(map(str, cells)) + " |" + ("\n|" + " --- |" * len(cells)) * header, flush=True)


def ms(seconds):
    return f"{float(f'{1e3 * seconds:.3g}'):,g}"


def summarise(label, ratios):
    if ratios:
        print(f"\n{label}: least {min(ratios):.2f}x, geometric mean {np.exp(np.log(ratios).mean()):.1f}x.\n")
