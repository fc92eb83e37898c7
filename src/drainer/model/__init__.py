"""Frozen values and pure functions of them. No I/O, and no clock."""
