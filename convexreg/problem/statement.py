"""All that a user has declared, and the same thing in one vector or as a cvxpy problem."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import cvxpy as cp
import numpy as np
import scipy.sparse as sp

from convexreg.errors import InputError
from convexreg.inputs import Array
from convexreg.problem import declaration, loss
from convexreg.problem.data import Data
from convexreg.problem.declaration import Declaration, Penalty
from convexreg.problem.layout import Layout
from convexreg.problem.solution import Strength
from convexreg.terms.constraints import Constraint, rule_of
from convexreg.trees.expressions import rebuilt
from convexreg.trees.variables import variables_in


class Statement(NamedTuple):
    """The parts of a model. The loss is None where it is the default."""

    penalty: Declaration | None = None
    loss: Declaration | None = None
    constraints: Declaration | None = None
    of_penalty: Declaration | None = None  # the penalty's own constraints, which see beta as it does
    several: Mapping[str, Penalty] | None = None  # named penalties, of which `penalty` is the sum

    def changed(self, data: Data, **functions: Any) -> Statement:
        """With each of `functions` called, and put in place."""
        found = self._replace(loss=loss.declared(functions["loss"], data)) if "loss" in functions else self
        shape = found.shape(data)
        if found.loss is not self.loss and self != Statement() and shape != self.shape(data):
            raise InputError(f"With this loss the coefficients have the shape {shape}. Make a new Model.")
        if isinstance(penalty := functions.get("penalty"), Mapping):
            several = declaration.of_several(penalty, shape, data.labels)
            found = found.with_penalty(declaration.summed(penalty, [(1.0, part) for part in several.values()]), several)
        elif "penalty" in functions:
            found = found.with_penalty(declaration.declared(declaration.of_penalty, penalty, shape, data.labels))
        if "constraints" in functions:
            rules = declaration.declared(declaration.of_constraints, functions["constraints"], shape, data.labels)
            found = found if rules is found.constraints else found._replace(constraints=rules)
        return found

    def with_penalty(self, penalty: Penalty | None, several: Mapping[str, Penalty] | None = None) -> Statement:
        value, rules = penalty or (None, None)
        return Statement(value, self.loss, self.constraints, rules, several)

    def shape(self, data: Data) -> tuple[int, ...]:
        """Of the coefficients."""
        return data.p, *(data.target if self.loss is None else self.loss.variable).shape[1:]

    def on_rows(self, rows: Array, y: Array) -> Statement:
        if self.loss is None:
            return self
        taken = self._replace(loss=loss.on_rows(self.loss, rows, y))
        taken.require_own_rows(self.loss, taken.loss)
        return taken

    def require_own_rows(self, before: Declaration, after: Declaration | None) -> None:
        """A variable of the loss that has an entry for each row is copied for a sample of them."""
        copied = set(map(id, before.further)) - set(map(id, after.further if after else ()))
        if shared := [variable.name() for variable in self.further(None) if id(variable) in copied]:
            raise InputError(f"The variable {shared[0]} has an entry for each row, but more than the loss reads it.")

    def further(self, total: Declaration | None) -> tuple[cp.Variable, ...]:
        parts = (self.penalty, self.of_penalty, self.constraints, total)
        return tuple({id(variable): variable for part in parts if part for variable in part.further}.values())

    def at(self, beta: Any, scale: Array | None, further: Callable[[Any], Any] | None = None) -> tuple[Any, list[Any]]:
        """P(scale * beta), and the constraints on beta."""
        scaled = beta if scale is None else cp.multiply(scale, beta)
        P = self.penalty.at(scaled, further)[0] if self.penalty else cp.Constant(0.0)
        stated = self.constraints.at(beta, further) if self.constraints else []
        return P, stated + (self.of_penalty.at(scaled, further) if self.of_penalty else [])

    def rules(self, scale: Array) -> tuple[Constraint, ...]:
        """Those constraints as terms, for a statement in one vector."""
        stated = self.constraints.terms if self.constraints else ()
        if self.of_penalty is None:
            return stated
        beta = self.of_penalty.variable
        return stated + tuple(rule_of(rule, beta) for rule in self.of_penalty.at(cp.multiply(scale, beta)))

    def packed(self, layout: Layout, total: Declaration | None, eta: Callable[[], tuple[Any, Array]]) -> Statement:
        """In the layout's one vector x. `eta()` gives the A and b of eta = A x + b."""
        if layout.is_plain:
            return self
        x, further = layout.further.vector, layout.further.expression
        beta = cp.reshape(x[layout.coefs], layout.shape, order="C")

        def in_x(part: Declaration | None) -> Declaration | None:
            return part and Declaration(part.function, x, part.at(beta, further))

        def predictor() -> Any:
            A, b = eta()
            return cp.reshape(sp.csr_array(A) @ x + b, total.variable.shape, order="C")  # type: ignore[union-attr]

        rules = self.constraints.at(beta, further) if self.constraints else []
        rules += _of_variables(layout.variables, total, predictor, further)
        constraints = Declaration(self.constraints and self.constraints.function, x, rules) if rules else None
        return Statement(in_x(self.penalty), self.loss, constraints, in_x(self.of_penalty))

    def problem(self, data: Data, layout: Layout, total: Declaration | None, scale: Any, at: Strength) -> cp.Problem:
        """The constraints come in the order that `packed` gives them, after the ball."""
        beta = cp.Variable(layout.shape, name="beta")
        copies = {id(old): cp.Variable(old.shape, name=name, **old.attributes) for name, old in layout.named.items()}  # type: ignore[arg-type]

        def further(variable: cp.Variable) -> cp.Variable:
            return copies[id(variable)]

        if total is None:  # a Dask array's rows are gone
            eta, value = None, cp.sum_squares(data.target - data.design.dense() @ beta)
        else:
            eta = data.of_weighted_rows(data.rows.X) @ beta
            if data.intercept and not (layout.ignores_shifts and layout.tasks == 1):
                intercept = cp.Variable(layout.shape[1:], name="intercept")
                eta = eta + (intercept if layout.tasks == 1 else np.ones((data.n, 1)) @ intercept[None])
            value = total.at(eta, further)[0]
        P, rules = self.at(beta, scale, further)
        first = len(self.constraints.trees) if self.constraints else 0
        rules[first:first] = _of_variables(layout.variables, total, lambda: eta, further)
        if at.ball:
            return cp.Problem(cp.Minimize(value), [P <= at.value, *rules])
        return cp.Problem(cp.Minimize(value + at.value * P), rules)


def _of_variables(variables: Any, total: Declaration | None, eta: Callable[[], Any], further: Any) -> list[Any]:
    """The constraints that the further variables' attributes stand for, and then the loss's own."""
    rules = [rebuilt(rule, further) for variable in variables for rule in variable.domain]
    if total is None or not total.trees[1:]:
        return rules
    reads_eta = any(variable is total.variable for variable in variables_in(total.trees[1:]))
    return rules + Declaration(total.function, total.variable, total.trees[1:]).at(
        eta() if reads_eta else None, further
    )
