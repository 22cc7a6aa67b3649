"""Problems whose answers and multipliers are known in closed form. `k` scales the data that set the answer's size.

Each returns (problem, {variable: value}, [each constraint's dual]). The first six follow Boyd and Vandenberghe's
Convex Optimization, and Higham's "Computing the nearest correlation matrix" (2002).
"""

import cvxpy as cp
import numpy as np
from scipy.optimize import brentq


def water_filling(k):
    """x = (level - a)+, and the budget's multiplier is 1 / level."""
    a, x = k * np.array([0.8, 1.0, 1.2, 2.5]), cp.Variable(4, name="x")
    level, rules = k * 4 / 3, [x >= 0, cp.sum(x) == k]
    value = np.maximum(level - a, 0)
    return cp.Problem(cp.Maximize(cp.sum(cp.log(a + x))), rules), {x: value}, [1 / level - 1 / (a + value), 1 / level]


def svm(k):
    """The nearest points of the two classes are (1, 1) and (-1, -1), times k."""
    X, y = k * np.array([[1, 1], [2, 3], [4, 0], [-1, -1], [-3, -1]]), np.array([1, 1, 1, -1, -1])
    w, b = cp.Variable(2, name="w"), cp.Variable(name="b")
    problem = cp.Problem(cp.Minimize(cp.sum_squares(w) / 2), [cp.multiply(y, X @ w + b) >= 1])
    return problem, {w: np.full(2, 0.5 / k)}, [np.array([1, 0, 0, 1, 0]) / 4 / k**2]


def portfolio(k):
    """The third asset moves with the first and is riskier, so it is left out."""
    S, x = np.array([[4, 1, 5], [1, 2, 1], [5, 1, 9]]), cp.Variable(3, name="x", nonneg=True)
    problem = cp.Problem(cp.Minimize(cp.quad_form(x, S)), [cp.sum(x) == k])
    return problem, {x: k * np.array([1, 3, 0]) / 4}, [-3.5 * k]


def maximum_entropy(k):
    """A die with mean 4.5: p is proportional to exp(-nu face)."""
    faces, p = np.arange(1, 7), cp.Variable(6, name="p")
    nu = brentq(lambda nu: (faces - 4.5) @ np.exp(-nu * faces), -1, 0, xtol=1e-17)
    partition = np.exp(-nu * faces).sum()
    problem = cp.Problem(cp.Maximize(cp.sum(cp.entr(p))), [cp.sum(p) == k, faces @ p == 4.5 * k])
    return problem, {p: k * np.exp(-nu * faces) / partition}, [np.log(partition / k) - 1, nu]


def chebyshev_centre(k):
    """The circle inside a 3-4-5 triangle has radius 1."""
    A, b = np.array([[-1, 0], [0, -1], [3, 4], [1, 0]]), k * np.array([0, 0, 12, 9])
    x, r = cp.Variable(2, name="x"), cp.Variable(name="r")
    problem = cp.Problem(cp.Maximize(r), [A @ x + r * np.linalg.norm(A, axis=1) <= b])
    return problem, {x: np.full(2, k), r: k}, [np.array([3, 4, 1, 0]) / 12]


def nearest_correlation(k):
    """By symmetry the answer has a beside the diagonal and c = 2 a^2 - 1 in the corners, with 4 a^3 - a = 1."""
    A, X = k * np.array([[1, 1, 0], [1, 1, 1], [0, 1, 1]]), cp.Variable((3, 3), name="X", symmetric=True)
    a = brentq(lambda a: 4 * a**3 - a - 1, 0, 1, xtol=1e-17)
    c, null = 2 * a * a - 1, np.array([1, -2 * a, 1])
    Z = 2 * k * c * np.outer(null, null)
    problem = cp.Problem(cp.Minimize(cp.sum_squares(X - A)), [X >> 0, cp.diag(X) == k])
    return problem, {X: k * np.array([[1, a, c], [a, 1, a], [c, a, 1]])}, [Z, Z.diagonal()]


def linear_on_a_ball(k):
    c, x = np.array([3.0, -4, 0]), cp.Variable(3, name="x")
    return cp.Problem(cp.Minimize(c @ x), [cp.sum_squares(x) <= k**2]), {x: -k * c / 5}, [2.5 / k]


def second_order_cone(k):
    c, x, radius = np.array([3.0, -4]), cp.Variable(2, name="x"), cp.Parameter(value=k)
    return cp.Problem(cp.Maximize(c @ x), [cp.SOC(radius, x)]), {x: k * c / 5}, [[[5], -c]]


def exponential_cone(k):
    """The perspective k exp(x / k) - 2 x is least at x = k log 2."""
    x, t = cp.Variable(name="x"), cp.Variable(name="t")
    problem = cp.Problem(cp.Minimize(t - 2 * x), [cp.ExpCone(x, k, t)])
    return problem, {x: k * np.log(2), t: 2 * k}, [[-2, 2 * np.log(2) - 2, 1]]


def cobb_douglas(k):
    """Each good takes its exponent's share of the budget."""
    x, u = cp.Variable(2, name="x"), cp.Variable(name="u")
    price, problem = 0.3**0.3 * 0.7**0.7, cp.Problem(cp.Maximize(u), [cp.PowCone3D(*x, u, 0.3), cp.sum(x) <= k])
    return problem, {x: k * np.array([0.3, 0.7]), u: k * price}, [[price, price, -1], price]


def covariance(k):
    """The Gaussian likelihood is greatest at the inverse of the sample covariance."""
    S, K = k * np.array([[2.0, 1], [1, 3]]), cp.Variable((2, 2), name="K", PSD=True)
    return cp.Problem(cp.Maximize(cp.log_det(K) - cp.trace(S @ K))), {K: np.linalg.inv(S)}, []


def soft_threshold(k):
    x, a = cp.Variable((2, 2), name="x", bounds=[-k, 2 * k]), k * np.array([[5, 0.5], [-1.5, -7]])
    problem = cp.Problem(cp.Minimize(cp.sum_squares(x - a) / 2 + k * cp.sum(cp.abs(x))))
    return problem, {x: k * np.array([[2, 0], [-0.5, -1]])}, []


def exact_fit(k):
    """Its least value is 0, and its constraint is slack."""
    A, x = np.array([[1.0, 2], [3, 1], [0.3, 0.7]]), cp.Variable(2, name="x")
    value = k * np.array([0.1, 1 / 3])
    return cp.Problem(cp.Minimize(cp.sum_squares(A @ x - A @ value)), [cp.norm2(x) <= k]), {x: value}, [0]


PROBLEMS = [water_filling, svm, portfolio, maximum_entropy, chebyshev_centre, nearest_correlation, linear_on_a_ball]
PROBLEMS += [second_order_cone, exponential_cone, cobb_douglas, covariance, soft_threshold, exact_fit]
