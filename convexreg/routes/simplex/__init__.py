"""A piecewise-linear loss with an l1 penalty, through its dual linear program."""
