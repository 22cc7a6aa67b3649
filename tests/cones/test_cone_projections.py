"""The projection on each dual cone, against the cone's inequalities, cvxpy and finite differences."""

import cvxpy as cp
import numpy as np
import pytest
from numpy.testing import assert_allclose

from convexreg.cones.cones import EXP, NONNEG, POWER, PSD, SOC, ZERO, Cones

CONES = {
    "zero": Cones.scalars(ZERO, 3),
    "nonnegative": Cones.scalars(NONNEG, 4),
    "second-order": Cones.of(SOC, [4]),
    "semidefinite": Cones.of(PSD, [6]),
    "exponential": Cones.of(EXP, [3]),
    "power": Cones.of(POWER, [3], [0.3, 0.7, 0]),
    "generalised power": Cones.of(POWER, [4], [0.2, 0.3, 0.5, 0]),
}
each_cone = pytest.mark.parametrize("cone", CONES.values(), ids=CONES)

# The six rows of a semidefinite cone are a lower triangle by rows, with sqrt(2) off the diagonal.
PLACES = np.array([[0, 1, 3], [1, 2, 4], [3, 4, 5]])
FACTORS = np.where(np.eye(3), 1, 2**-0.5)


def points(cone, count):
    return np.random.default_rng(0).normal(size=(count, len(cone.kind)))


def is_in_cone(cone, s):
    kind = cone.kind[0]
    if kind == NONNEG:
        return (s >= 0).all()
    if kind == SOC:
        return np.linalg.norm(s[1:]) <= s[0]
    if kind == PSD:
        return np.linalg.eigvalsh(s[PLACES] * FACTORS).min() >= 0
    if kind == EXP:
        return s[1] > 0 and s[2] > 0 and s[0] <= s[1] * np.log(s[2] / s[1])
    return (s[:-1] >= 0).all() and np.prod(s[:-1] ** cone.exponent[:-1]) >= abs(s[-1])


def from_dual(cone, z):
    """The image of z under a linear map that takes the dual cone onto the cone."""
    if cone.kind[0] == EXP:
        return np.array([-z[1], -z[0], np.e * z[2]])
    if cone.kind[0] == POWER:
        return z / np.append(cone.exponent[:-1], 1)
    return z


def interior(cone):
    """A point well inside the cone. Adding a little of it forgives rounding."""
    inner = {SOC: [1, 0, 0, 0], PSD: [1, 0, 1, 0, 0, 1], EXP: [-1, 1, 1], POWER: np.sign(cone.exponent)}
    return np.array(inner.get(cone.kind[0], np.ones(len(cone.kind))))


def membership(cone, s):
    """s in K, in cvxpy."""
    kind = cone.kind[0]
    if kind == ZERO:
        return s == 0
    if kind == NONNEG:
        return s >= 0
    if kind == SOC:
        return cp.SOC(s[0], s[1:])
    if kind == PSD:
        return cp.multiply(FACTORS, s[PLACES]) >> 0
    if kind == EXP:
        return cp.ExpCone(s[0], s[1], s[2])
    return cp.PowConeND(s[:-1], s[-1], cone.exponent[:-1])


def derivative(projection):
    left, right = np.zeros((2, len(projection.z), projection.terms))
    for matrix, (row, term, value) in ((left, projection.left), (right, projection.right)):
        np.add.at(matrix, (row, term), value)
    return np.diag(projection.diagonal) + left @ right.T


@pytest.mark.parametrize("name", [name for name in CONES if name != "zero"])
@pytest.mark.parametrize("scale", [1e-6, 1, 1e6])
def test_moreau_decomposition(name, scale):
    """u = z - s with z in K*, s in K and z's = 0, which holds for the projection z alone."""
    cone = CONES[name]
    on_faces = np.random.default_rng(1).integers(-1, 2, size=(25, len(cone.kind)))
    margin = 1e-12 * interior(cone)
    for u in np.vstack([points(cone, 25), on_faces]):
        z = cone.project(scale * u).z / scale
        s = z - u
        assert is_in_cone(cone, s + margin), u
        assert is_in_cone(cone, from_dual(cone, z) + margin), u
        assert abs(z @ s) <= 1e-12, u


@each_cone
def test_projection_agrees_with_cvxpy(cone):
    s, target = cp.Variable(len(cone.kind)), cp.Parameter(len(cone.kind))
    nearest = cp.Problem(cp.Minimize(cp.sum_squares(s - target)), [membership(cone, s)])
    for u in points(cone, 10):
        target.value = -u
        nearest.solve(cp.CLARABEL)
        # A solver that is right to 1e-8 in the squared distance is right to 1e-4 in the point.
        assert_allclose(cone.project(u).z, u + s.value, atol=3e-4)


@each_cone
def test_derivative_agrees_with_central_differences(cone):
    h = 1e-6
    for u in points(cone, 12):
        columns = [cone.project(u + h * e).z - cone.project(u - h * e).z for e in np.eye(len(u))]
        assert_allclose(derivative(cone.project(u)), np.transpose(columns) / (2 * h), atol=1e-5)


def test_a_product_is_projected_cone_by_cone():
    parts = [*CONES.values(), Cones.of(SOC, [3]), Cones.of(POWER, [3], [0.6, 0.4, 0]), *CONES.values()]
    product = Cones.product(parts)
    edges = np.cumsum([0] + [len(part.kind) for part in parts])
    for u in points(product, 4):
        whole = product.project(u)
        blocks = np.zeros((len(u), len(u)))
        for part, first, last in zip(parts, edges, edges[1:], strict=False):
            alone = part.project(u[first:last])
            assert_allclose(whole.z[first:last], alone.z, atol=1e-14)
            blocks[first:last, first:last] = derivative(alone)
        assert_allclose(derivative(whole), blocks, atol=1e-6)
