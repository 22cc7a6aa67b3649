"""The checker: the code that a certificate asks you to believe, with the planes of `terms/`.

It is given a problem, a point and some dual variables, and trusts neither of the last two. It multiplies,
projects on dual sets and compares. It never solves, and imports no route. Read it in this order:

    policy       every tolerance, with its reason
    claim        the point, and the sizes that its errors are measured against
    balance      adds up one plane from each term
    conditions   the four KKT conditions
    gap          how far the objective could still fall
    declared     whether the terms are the user's own expressions
    check        the verdict

These cannot certify anything:

    failure      whether a failure refutes the point, and how large it is
    certificate  the record that is returned

`path` hands a whole path to `check`. docs/certificates.md derives it all.
"""
