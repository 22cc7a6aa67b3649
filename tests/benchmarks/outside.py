"""Peers that run in a process of their own: adelie, which needs NumPy 1, and R's glmnet and quantreg.

Each reads the arrays from files. Then, for one tolerance after another, it times itself, saves its fits and
prints the time.
"""

import select
import subprocess
import tempfile
from pathlib import Path

import numpy as np
import scipy.sparse as sp

R = """
suppressMessages(library(Matrix)); a <- commandArgs(TRUE); family <- a[1]; bound <- as.numeric(a[3])
numbers <- function(name) readBin(name, "double", file.size(name) / 8)
n <- as.integer(a[5]); y <- drop(matrix(numbers("y"), n)); lams <- numbers("lams"); X <- matrix(numbers("X"), n)
if (family == "cox") y <- survival::Surv(y[, 1], y[, 2])
if (a[4] == "1") X <- as(X, "CsparseMatrix")
if (family == "quantile") {
  suppressMessages(library(quantreg)); tolerances <- 10^-(2:9)
  run <- function(tol) sapply(lams, function(lam)
    rq.fit.lasso(cbind(1, X), y, lambda = c(0, rep(lam, ncol(X))), eps = tol)$coefficients)
} else {
  suppressMessages(library(glmnet)); glmnet.control(fdev = 0, devmax = 1); tolerances <- 10^-(6:18)
  run <- function(tol) { f <- glmnet(X, y, family, lambda = lams, standardize = FALSE, thresh = tol, maxit = 1e8,
    lower.limits = -bound, upper.limits = bound, cox.ties = "breslow"); f }
  as_rows <- function(f) if (!is.list(f$beta)) rbind(if (is.null(f$a0)) 0 else f$a0, as.matrix(f$beta)) else
    aperm(sapply(seq(f$beta), function(k) rbind(f$a0[k, ], as.matrix(f$beta[[k]])), simplify = "array"), c(3, 1, 2))
}
cat("0\\n")
for (tol in tolerances) { times <- c()
  while (sum(times) < 0.1) { start <- Sys.time(); fits <- suppressWarnings(run(tol))
    times <- c(times, as.numeric(Sys.time() - start, units = "secs")) }
  writeBin(as.vector(if (is.list(fits)) as_rows(fits) else fits), "fits")
  cat(min(times), "\\n"); readLines("stdin", 1) }
"""
ADELIE = """
import sys, time, adelie, numpy as np, scipy.sparse as sp
X, y = (np.fromfile(name).reshape(-1, int(sys.argv[5])).T for name in "Xy"); lams = np.fromfile("lams")
y = np.ascontiguousarray(y.squeeze()); is_cox = sys.argv[1] == "cox"
def family():
    if is_cox: return adelie.glm.cox(0 * y[:, 0], y[:, 0].copy(), y[:, 1].copy(), tie_method="breslow")
    return getattr(adelie.glm, sys.argv[1])(y)
X = sp.csc_matrix(X) if sys.argv[4] == "1" else X; print(0, flush=True)
for tol in 10.0 ** -np.arange(6, 19):
    times = []
    while sum(times) < 0.1:
        start = time.perf_counter()
        Z = adelie.matrix.sparse(X) if sp.issparse(X) else X
        f = adelie.grpnet(Z, family(), intercept=not is_cox,
                          groups=np.arange(0, X.shape[1], int(sys.argv[2])), lmda_path=lams, tol=tol, irls_tol=tol,
                          adev_tol=1, ddev_tol=0, early_exit=False, progress_bar=False, max_iters=10**8)
        times.append(time.perf_counter() - start)
    np.column_stack([f.intercepts, f.betas.toarray()]).tofile("fits"); print(min(times), flush=True); input()
"""
START_UP = 20  # seconds


def runs(program, name, X, y, lams, limit, family, group=1, bound=np.inf):
    """(seconds, fits) at ever tighter tolerances; (limit, None) once a run takes longer than that."""
    with tempfile.TemporaryDirectory() as path:
        folder = Path(path)
        (folder / "script").write_text(ADELIE if name == "adelie" else R)
        for label, array in {"X": X.toarray() if sp.issparse(X) else X, "y": y, "lams": lams}.items():
            np.ravel(array, "F").tofile(folder / label)
        command = [program, "script", family, str(group), str(bound), str(int(sp.issparse(X))), str(len(y))]
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
        with subprocess.Popen(command, cwd=folder, bufsize=0, **pipes) as run:
            try:
                select.select([run.stdout], [], [], START_UP)
                run.stdout.readline()
                while select.select([run.stdout], [], [], limit + 0.3)[0]:
                    if not (line := run.stdout.readline()):
                        return
                    tasks = y.shape[1:] if family != "cox" else ()
                    yield float(line), np.fromfile(folder / "fits").reshape(-1, X.shape[1] + 1, *tasks)
                    run.stdin.write(b"\n")
                yield limit, None
            finally:
                run.kill()
