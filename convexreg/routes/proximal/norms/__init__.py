"""The norms that the engine can add to a separable penalty. Each `read`s itself from a term, as (norm, units)."""
