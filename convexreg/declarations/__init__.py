"""Validated data, and the frozen record of a problem that routes and checks work from."""
