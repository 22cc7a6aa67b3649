"""Routes to an answer. None is trusted: `convexreg.checks` certifies what they return."""
