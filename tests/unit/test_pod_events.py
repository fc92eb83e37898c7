"""Which pods get an Event, and when."""

from contextlib import nullcontext
from dataclasses import replace
from types import SimpleNamespace

import pytest

from drainer.errors import Unavailable
from drainer.model.decisions import Action, Decision, Reason, Status
from drainer.model.journal import Journal
from drainer.model.objects import Node, Pod
from drainer.reporting.journal import with_waits
from drainer.reporting.pod_events import PodEvents

KEPT = Decision(Pod("shop", "web", "uid"), Action.HOLD, Reason.REPLACING, "why", until=300)


def posted(passes, error=None):
    events, journal = [], Journal()

    def post(event):
        events.append(event)
        if error:
            raise error

    clock = SimpleNamespace(each=lambda action, items: list(map(action, items)))
    clock.repeating = lambda *_: nullcontext()
    pod_events = PodEvents(SimpleNamespace(post_event=post), clock)
    for at, decision in passes.items():
        clock.now, status = lambda at=at: at, Status(remaining=[decision])
        journal = with_waits(journal, status, at)
        with pod_events.sending():
            before = len(events)
            pod_events.update(Node("n", "u"), status, journal.waits, 3600, {})
            assert len(events) == before, "the loop itself made a request"
    return events


def test_a_short_wait_for_a_replacement_gets_none():
    assert posted({0: KEPT, 29: KEPT}) == []


def test_a_long_one_gets_one_which_changes_only_with_its_end():
    first, second = posted({0: KEPT, 30: KEPT, 90: KEPT, 91: replace(KEPT, until=600)})
    assert first.message.endswith("waits for this pod until 1970-01-01T00:05:00Z: why")
    assert (second.name, "00:10:00Z" in second.message) == (first.name, True)


@pytest.mark.parametrize(("is_permanent", "tries"), [(True, 1), (False, 2)])
def test_a_refused_event_is_given_up_and_a_failed_one_is_tried_later(is_permanent, tries):
    error = Unavailable("no", is_permanent=is_permanent)
    assert len(posted(dict.fromkeys((0, 30, 31, 32, 60), KEPT), error)) == tries
