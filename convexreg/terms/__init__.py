"""The terms that a loss, a penalty or a constraint is a sum of."""
