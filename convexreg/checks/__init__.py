"""Certificates, computed from the data and a candidate, whoever produced it."""

from convexreg.checks import general, separable
from convexreg.checks.certificate import Certificate
from convexreg.declarations.problem import Problem
from convexreg.declarations.records import Candidate, Strength


def certify(problem: Problem, candidate: Candidate, strength: Strength) -> Certificate:
    return (separable if problem.elastic else general).certify(problem, candidate, strength)
