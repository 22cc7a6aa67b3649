"""The checker: the code that a certificate asks you to believe, with the planes of `terms/`.

It is given a problem, a point and a witness, and trusts neither of the last two. It multiplies, projects
on dual sets and compares. It never solves, and imports no route. docs/certificates.md derives it.

    witness   a dual variable for each term, and perhaps a rival: a point that is said to be better
    plane     f(z) >= f(x) - excess + slope'(z - x) for all z. For lam |b| at b = 2 and the dual u,
              the slope is u clipped to [-lam, lam], and the excess is 2 lam - 2 slope.
    terms     of a number: the sum of the absolute values that were added to make it. Its rounding
              error is a few times 1e-16 of that. A plane's `size` is the terms of its slope.
    ball      the constraint P(beta) <= t, whose multiplier is lam
    rules     the constraints, and any that stand in for the penalty at lam = 0 or lam = inf

Read it in this order:

    policy       every tolerance, with its reason
    claim        the point, and the sizes that its errors are measured against
    balance      adds up one plane from each term
    conditions   the four KKT conditions
    gap          how far the objective could still fall
    declared     whether the terms are the user's own expressions
    check        the verdict
    path         the same test, for many points at once

These cannot certify anything:

    failure      whether a failure refutes the point, and how large it is
    certificate  the record that is returned
"""
