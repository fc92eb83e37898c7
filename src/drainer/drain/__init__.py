"""Emptying one node. Knows nothing of AWS or of HTTP."""
