"""Audits of other programs' answers."""
