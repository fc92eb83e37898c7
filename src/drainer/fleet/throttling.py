"""Outlasting AWS's throttling, for work that no eviction waits on."""

from collections.abc import Callable
from itertools import count
from typing import TypeVar

from drainer.aws.account import AwsError
from drainer.clock import backoff_seconds
from drainer.errors import Unavailable
from drainer.fleet.services import Services

T = TypeVar("T")

_PATIENCE_SECONDS = 30


class Exhausted(Unavailable):
    """Time is up, or AWS kept throttling: the next call would fare no better."""


def persistently(services: Services, step: Callable[[], T]) -> T:
    clock, work_until = services.clock, services.timetable.work_until
    give_up_at, failures = min(clock.now() + _PATIENCE_SECONDS, work_until), count(1)
    if clock.now() >= work_until:
        raise Exhausted("no time is left in this invocation")
    while True:
        try:
            return step()
        except AwsError as error:
            if not error.is_throttled:
                raise
            pause = backoff_seconds(next(failures), error) * services.random.uniform(0.5, 1)
            if clock.now() + pause >= give_up_at:
                raise Exhausted(error.cause) from None
            clock.sleep(pause)
