"""Validated data, and the frozen record of a problem that routes and the checker work from."""
