"""How often the log speaks of a pod that waits."""

import pytest

from drainer.decide.replacements import with_replacement_state
from drainer.model.decisions import Action, Decision, Reason
from drainer.model.objects import Pod
from drainer.reporting.events import DrainReporter


@pytest.mark.parametrize("reason", [Reason.REPLACING, Reason.LAST_READY])
def test_a_kept_pod_is_logged_again_only_when_its_replacements_state_changes(reason, caplog):
    caplog.set_level("INFO", logger="drainer")
    reporter, held = DrainReporter(None, 0), Decision(Pod("a", "old", "old"), Action.HOLD, reason)

    for name, phase, trouble in [
        ("one", "Pending", ""),
        ("one", "Running", ""),
        ("two", "Running", ""),
        ("three", "Running", ""),
        ("three", "Running", "CrashLoopBackOff"),
    ]:
        replacement = Pod("a", name, name, phase=phase, ready=False, trouble=trouble)
        reporter.log_decisions([with_replacement_state(held, [replacement])])

    assert caplog.messages == [
        "Waiting for a/old: the replacement one is Pending",
        "Waiting for a/old: the replacement one is running, but not ready",
        "Waiting for a/old: the replacement three is CrashLoopBackOff",
    ]
