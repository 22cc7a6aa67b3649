"""Solve with the Jacobian of  F = (Qx + c + A'z, z - projection(z - s)),  where s = b - A x."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np
import scipy.linalg
import scipy.sparse as sp

from convexreg.cones.cones import Projection, joined
from convexreg.cones.program import Entries, Program, Scales
from convexreg.inputs import Array

Inverse = Callable[[Array], Array]

SMALL = 150  # unknowns: below this, setting up a sparse factorisation costs more than a dense one
DENSE = 0.04  # a matrix with more than this share of entries fills in anyway
THICK = 30  # entries of a row or column that mark it as part of a dense block
# SuperLU keeps a diagonal pivot of this share of its column's largest entry, and so keeps the ordering.
PIVOT_THRESHOLD = 0.01
ORDERED_PIVOT_THRESHOLD = 1e-3  # lower, as a swap with a row of the dense block would fill the factor


def inverse(program: Program, scales: Scales, D: Projection, shift: float) -> Inverse:
    """F -> (J + shift I)^-1 F in scaled units. The shift picks a nearby solution where there are many.

    The projection's derivative is diag(d) + L R'. With v = R'(dz + A dx) as further unknowns,
    which keeps a large cone's block sparse, the system is

        [ Q + shift I   A'                     0 ] [dx]   [F_x]
        [ -diag(d) A    diag(1 - d + shift)   -L ] [dz] = [F_z]
        [ R'A           R'                    -I ] [v ]   [ 0 ]
    """
    block = program.block
    n, m = len(block.c), len(block.b)
    A = block.A.scaled(1 / scales.row, scales.x)
    At = block.A.scaled(scales.z, 1 / scales.column).T

    # Where the derivative's row is zero, dz = F_z. Such rows move to the right-hand side.
    kept = D.diagonal != 0
    kept[D.right.row] = True
    At_known, At = At.where(~kept[At.col]), At.where(kept[At.col])
    place = n + np.cumsum(kept) - 1  # of each kept dz among the unknowns
    first_v = n + int(kept.sum())
    size = first_v + D.terms

    active = A.where(D.diagonal[A.row] != 0)
    diagonal = np.concatenate([np.full(n, shift), 1 - D.diagonal[kept] + shift, np.full(D.terms, -1.0)])
    parts = [
        block.Q.scaled(1 / scales.column, scales.x),
        (At.row, place[At.col], At.value),
        (place[active.row], active.col, -D.diagonal[active.row] * active.value),
        (np.arange(size), np.arange(size), diagonal),
    ]
    if D.terms:
        L, R = D.left, D.right
        Rt = sp.csr_array((R.value, (R.term, R.row)), shape=(D.terms, m))
        RtA = (Rt @ A.matrix(m, n)).tocoo()
        parts.append((place[L.row], first_v + L.term, -L.value))
        parts.append((first_v + R.term, place[R.row], R.value))
        parts.append((first_v + RtA.row, RtA.col, RtA.data))
    solve = _factor(Entries(*joined(parts)), size)

    def apply(F: Array) -> Array:
        dz = F[n:].copy()
        solution = solve(np.concatenate([F[:n] - At_known.times(dz, n), dz[kept], np.zeros(D.terms)]))
        dz[kept] = solution[n:first_v]
        return np.concatenate([solution[:n], dz])

    return apply


def _factor(matrix: Entries, size: int) -> Inverse:
    """An LU factorisation, as the function that solves with it."""
    if size < SMALL or len(matrix.value) > DENSE * size**2:
        dense = np.bincount(matrix.row + matrix.col * size, matrix.value, size * size).reshape(size, size).T
        lu, pivots, _ = scipy.linalg.lapack.dgetrf(dense, overwrite_a=True)
        return lambda rhs: scipy.linalg.lapack.dgetrs(lu, pivots, rhs)[0]
    try:
        return _factor_sparse(matrix, size)
    except RuntimeError:  # singular in spite of the shift
        return lambda rhs: np.full(size, np.nan)


def _factor_sparse(matrix: Entries, size: int) -> Inverse:
    from scipy.sparse.csgraph import reverse_cuthill_mckee
    from scipy.sparse.linalg import splu

    rows, columns, values = matrix
    degree = np.maximum(np.bincount(rows, minlength=size), np.bincount(columns, minlength=size))
    thick = degree > THICK
    if not thick.any():
        whole = sp.csc_array((values, (rows, columns)), shape=(size, size))
        return splu(whole, diag_pivot_thresh=PIVOT_THRESHOLD).solve

    # SuperLU's own orderings spread a dense block through the factor, so put that block last.
    thin = matrix.where(~(thick[rows] | thick[columns]))
    graph = thin.matrix(size, size)
    order = reverse_cuthill_mckee(graph, symmetric_mode=True)
    order = order[np.argsort((degree * thick)[order], kind="stable")]
    place = np.argsort(order)
    ordered = sp.csc_array((values, (place[rows], place[columns])), shape=(size, size))
    lu = splu(ordered, permc_spec="NATURAL", diag_pivot_thresh=ORDERED_PIVOT_THRESHOLD)
    return lambda rhs: lu.solve(rhs[order])[place]
