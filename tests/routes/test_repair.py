"""The dual step that cancels what rounding leaves of the slopes."""

import numpy as np
import pytest

import convexreg as cr
from convexreg.certify.balance import minorants
from convexreg.certify.claim import Claim
from convexreg.problem.solution import Solution, Strength
from convexreg.routes import repair


@pytest.mark.parametrize("largest_dense", [0, 1e9])
@pytest.mark.parametrize("loss", [cr.losses.multinomial, cr.losses.cox])
def test_a_coupled_loss_is_repaired_by_a_factor_or_by_iteration(loss, largest_dense, monkeypatch):
    monkeypatch.setattr(repair, "MAX_DENSIFIED", largest_dense)
    X, y = map(np.asarray, cr.datasets.diabetes())
    y = np.column_stack([y, np.arange(len(y)) % 4 > 0]) if loss is cr.losses.cox else np.digitize(y, [100, 200])
    model = cr.ridge(X, y, loss=loss)
    point = model.solve(lam=3).certificate.coef * (1 + 1e-7)
    claim = Claim.of(model.problem, Strength(False, 3.0), Solution(point, lam=3.0))
    mended = claim._replace(witness=repair.repaired(claim))
    before, after = (np.abs(minorants(each).residual).max() for each in (claim, mended))
    assert after < 1e-4 * before
