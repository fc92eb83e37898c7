import logging

import pytest

from drainer.invocation.reporting import Reporter


@pytest.fixture
def results(monkeypatch):
    """Those that the real reporter logs. The rest of the log is not even formatted."""
    found, handler = [], logging.Handler()
    handler.emit = lambda record: found.extend(filter(None, [getattr(record, "verdict", None)]))
    Reporter("function", None)  # the first one sets up the package's logger
    logger = logging.getLogger("drainer")
    handler.setFormatter(logger.handlers[0].formatter)
    monkeypatch.setattr(logger, "handlers", [handler])
    return found
