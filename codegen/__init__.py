"""Writes the template's parameters, the Terraform variables and the docs' tables of settings.

`make settings` runs it. What it writes is committed, so a deployment never needs it.
"""

from pathlib import Path

ROOT = Path(__file__).parent.parent


class Refused(Exception):
    """A declaration, or a file's markers, that nothing can be generated from."""
