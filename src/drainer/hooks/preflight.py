"""Whether the function can drain. No hook is created until it can.

A hook whose function cannot reach the cluster holds every terminating instance for the whole drain
timeout, and drains nothing. A hook that already exists is kept when the cluster stops answering.
"""

from drainer.errors import DrainerError
from drainer.fleet.services import Services
from drainer.kube import permissions


class CannotDrain(DrainerError):
    """The function cannot reach its cluster, or lacks a permission that every drain needs."""


class Preflight:
    """Asks the cluster only when a hook is about to be created, and only until it passes."""

    def __init__(self, services: Services) -> None:
        self._cluster = services.cluster
        self._has_passed = False

    def require(self) -> None:
        """Raises CannotDrain, with the cause and its fix."""
        if self._has_passed:
            return
        try:
            for permission in permissions.ESSENTIAL:
                if not self._cluster.allows(permission):
                    fix = f"Apply {permissions.BASE}, and map its role to the group node-drainer."
                    raise DrainerError(f"it may not {permission}", fix=fix)
        except DrainerError as error:
            raise CannotDrain(f"the function cannot drain: {error.cause}", fix=error.fix) from None
        self._has_passed = True
