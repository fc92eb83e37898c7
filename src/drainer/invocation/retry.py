"""How long an invocation keeps trying a step that fails."""

import logging
from collections.abc import Callable
from typing import TypeVar

from drainer.clock import Clock, backoff_seconds
from drainer.errors import Unavailable

log = logging.getLogger(__name__)

T = TypeVar("T")

_PERSISTENT_ERROR_SECONDS = 10


class Interrupted(Exception):
    """A step could not be finished in this invocation."""


class Retrier:
    def __init__(self, clock: Clock, until: float, *, hands_off: bool) -> None:
        self.until = until
        self._clock = clock
        self._hands_off = hands_off  # if errors persist, stop early and let an execution retry
        self._failing_since: float | None = None

    def retry(self, step: Callable[[], T], limit: Callable[[], float]) -> T:
        failures = 0
        while True:
            try:
                return step()
            except Unavailable as error:
                log.warning(str(error))
                failures += 1
                left = min(self.until, limit()) - self._clock.now()
                if self.has_run_out(error) or left <= 0:
                    raise Interrupted(str(error)) from error
                self._clock.sleep(min(left, backoff_seconds(failures, error)))

    def has_run_out(self, error: Unavailable | None) -> bool:
        """Whether errors have lasted long enough to hand off. Pass None after a success."""
        now = self._clock.now()
        self._failing_since = (self._failing_since or now) if error else None
        return self._hands_off and now >= (self._failing_since or now) + _PERSISTENT_ERROR_SECONDS
