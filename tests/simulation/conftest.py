import logging

import pytest

from drainer.drain import loop
from drainer.function.reporting import Reporter


@pytest.fixture(autouse=True)
def few_idle_passes(monkeypatch):
    monkeypatch.setattr(loop, "_TICK_SECONDS", 5)


@pytest.fixture
def verdicts(monkeypatch):
    """Those that the real reporter logs. The rest of the log is not even formatted."""
    found, handler = [], logging.Handler()
    handler.emit = lambda record: found.extend(filter(None, [getattr(record, "verdict", None)]))
    Reporter("function", None)  # the first one sets up the package's logger
    logger = logging.getLogger("drainer")
    handler.setFormatter(logger.handlers[0].formatter)
    monkeypatch.setattr(logger, "handlers", [handler])
    return found
