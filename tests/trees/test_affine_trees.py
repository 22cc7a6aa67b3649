"""The matrix read from an affine tree gives the value that cvxpy gives the tree."""

import cvxpy as cp
import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose

from convexreg.trees.affine import affine, is_affine_map

SIZE = 6


def vector_steps(v, other, rng):
    """Ways to make an affine expression of the vector v. `other` is a second vector in the same variable."""
    n, normal = v.size, rng.standard_normal
    return {
        "negate": lambda: -v,
        "add a constant": lambda: v + normal(n),
        "subtract from a scalar": lambda: normal() - v,
        "add a varying scalar": lambda: v + other[0],
        "add its reverse": lambda: v + 2 * v[::-1],
        "multiply": lambda: cp.multiply(normal(n), v),
        "divide": lambda: v / rng.uniform(1, 2, n),
        "matrix on the left": lambda: normal((3, n)) @ v,
        "matrix on the right": lambda: v @ normal((n, 4)),
        "sparse matrix": lambda: sp.csr_array(normal((4, n)) * (rng.random((4, n)) < 0.5)) @ v,
        "inner product": lambda: normal(n) @ v,
        "slice": lambda: v[::2],
        "repeat entries": lambda: v[rng.integers(n, size=4)],
        "mask": lambda: v[np.arange(n) % 3 == 0],
        "sum": lambda: cp.sum(v),
        "cumulative sum": lambda: cp.cumsum(v),
        "differences": lambda: cp.diff(cp.hstack([v, other])),
        "join": lambda: cp.hstack([v, normal(2), other]),
        "stack": lambda: cp.vstack([v, normal(n), -v]),
        "diagonal matrix": lambda: cp.diag(v),
        "outer product": lambda: cp.outer(v, normal(2)),
        "broadcast": lambda: v + normal((2, n)),
        "convolve": lambda: cp.convolve(normal(2), v),
    }


def matrix_steps(M, rng):
    (rows, columns), normal = M.shape, rng.standard_normal
    axis, order = int(rng.integers(2)), str(rng.choice(["C", "F"]))
    return {
        "transpose": lambda: M.T,
        "flatten": lambda: cp.vec(M, order=order),
        "reshape": lambda: cp.reshape(M, (columns, rows), order=order),
        "matrix on the left": lambda: normal((2, rows)) @ M,
        "matrix on the right": lambda: M @ normal((columns, 3)),
        "vector on the left": lambda: normal(rows) @ M,
        "vector on the right": lambda: M @ normal(columns),
        "scale columns": lambda: cp.multiply(M, normal(columns)),
        "add a column": lambda: M + normal((rows, 1)),
        "sum an axis": lambda: cp.sum(M, axis=axis, keepdims=order == "C"),
        "cumulative sum": lambda: cp.cumsum(M, axis=axis),
        "row": lambda: M[-1],
        "block": lambda: M[::-1, :2],
        "concatenate": lambda: cp.concatenate([M, normal(M.shape), 2 * M], axis=axis),
        "trace": lambda: cp.trace(M @ normal((columns, rows))),
        "kronecker product": lambda: cp.kron(normal((2, 1)), M),
    }


def random_tree(x, rng):
    tree = other = x
    for _ in range(rng.integers(1, 7)):
        if tree.ndim == 0:
            tree = tree * rng.standard_normal(3)
        if tree.ndim == 2:
            steps = matrix_steps(tree, rng)
        else:
            steps = vector_steps(tree, other, rng)
            other = tree
        tree = steps[rng.choice(list(steps))]()
    return tree


def assert_reads_as_cvxpy(tree, x, rng):
    assert is_affine_map(tree)
    A, b = affine(tree, SIZE)
    assert A.shape == (tree.size, SIZE)
    for point in [np.zeros(SIZE), *rng.standard_normal((2, SIZE))]:
        x.value = point
        assert_allclose(A @ point + b, np.ravel(tree.value), rtol=1e-11, atol=1e-11, err_msg=str(tree))


@pytest.mark.parametrize("seed", range(10))
def test_random_trees(seed):
    rng, x = np.random.default_rng(seed), cp.Variable(SIZE)
    for _ in range(30):
        assert_reads_as_cvxpy(random_tree(x, rng), x, rng)


def test_each_step_alone():
    rng, x = np.random.default_rng(0), cp.Variable(SIZE)
    M = cp.reshape(x, (2, 3), order="F")
    for step in [*vector_steps(x, x[:2], rng).values(), *matrix_steps(M, rng).values()]:
        assert_reads_as_cvxpy(step(), x, rng)


def test_a_curved_atom_anywhere_makes_a_tree_not_affine():
    x = cp.Variable(SIZE)
    assert not is_affine_map(cp.sum(cp.hstack([x, 2 * cp.abs(x)])))
    assert is_affine_map(x + cp.abs(cp.Constant(-1.0)))
