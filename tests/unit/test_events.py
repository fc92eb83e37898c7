"""Events as AWS sends them, and as people save and paste them."""

import json
from datetime import datetime

import pytest
from hypothesis import given
from hypothesis import strategies as st

from drainer.errors import BadInput
from drainer.function import events
from drainer.settings import Settings
from drainer.stored.state import write_state
from sandbox import ROOT

SAMPLES = {file.stem: json.loads(file.read_text()) for file in (ROOT / "events").glob("*.json")}
HOOK = SAMPLES["terminate"]
SENT = datetime.fromisoformat(HOOK["time"]).timestamp()
REPLY = json.loads((ROOT / "tests/stored/reply-v1.json").read_text())


def read(event, **settings):
    return events.read_event(event, Settings(on_rebalance="drain", **settings), SENT + 50)


def with_detail(**detail):
    return {**HOOK, "detail": {**HOOK["detail"], **detail}}


@pytest.mark.parametrize(
    ("event", "settings", "seconds"),
    [
        (HOOK, {}, 3600),
        (SAMPLES["spot"], {}, 115),
        (SAMPLES["rebalance"], {"drain_timeout_seconds": 60}, 60),
        (HOOK, {"local": True}, 3650),
        ({**HOOK, "time": "2026-01-15 10:30:00.000+01:00"}, {}, 3600),
        ({**HOOK, "time": "2099-01-01T00:00:00Z"}, {}, 3650),
    ],
)
def test_the_deadline_counts_from_the_events_time(event, settings, seconds):
    assert read(event, **settings).checkpoint.last_deadline_at == SENT + seconds


def test_a_launch_hook_of_our_name_is_ignored():
    event = with_detail(LifecycleTransition="autoscaling:EC2_INSTANCE_LAUNCHING")
    assert isinstance(read(event), events.Ignore)


def nested(depth):
    return {"a": nested(depth - 1)} if depth else 0


@pytest.mark.parametrize(
    ("event", "told"),
    [
        (None, "must be a JSON object"),
        ([HOOK], "must be a JSON object"),
        (json.dumps(HOOK), "quoted twice"),
        ({}, "has no detail-type"),
        (HOOK["detail"], "has no detail-type"),
        ({"Records": [HOOK]}, "wrapped in Records"),
        ({"requestPayload": HOOK}, "wrapped in requestPayload"),
        ({**HOOK, "detail-type": "Object Created"}, "'Object Created' is not one"),
        ({**HOOK, "detail": json.dumps(HOOK["detail"])}, "detail must be an object"),
        ({**HOOK, "time": "yyyy-mm-ddThh:mm:ssZ"}, "time cannot be"),
        ({**HOOK, "time": "2026-01-15T09:30:00"}, "time cannot be"),
        (with_detail(EC2InstanceId="../pods"), "EC2InstanceId cannot be"),
        (with_detail(EC2InstanceId=None), "has no detail.EC2InstanceId"),
        (with_detail(LifecycleActionToken=7), "LifecycleActionToken cannot be 7"),
        (with_detail(NotificationMetadata="x" * 300_000), "larger than 256 KiB"),
        (with_detail(deep=nested(500)), "more than 20 deep"),
        ({"state": {"version": 2}}, "version 2, not 1"),
        ({"state": {"version": 1, "ticket": {}}}, "state.ticket.instance_id is damaged"),
    ],
)
def test_an_event_that_cannot_be_understood_raises_with_the_cause(event, told):
    with pytest.raises(BadInput, match=told):
        read(event)


JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(), inner, max_size=3),
    max_leaves=5,
)


def damaged(draw, value):
    if not isinstance(value, dict) or not value or draw(st.integers(0, 5)) == 0:
        return draw(JSON)
    key = draw(st.sampled_from(sorted(value)))
    return {**value, key: damaged(draw, value[key])}


@given(st.data(), st.sampled_from([*sorted(SAMPLES.items()), ("reply", {"state": REPLY["state"]})]))
def test_any_damage_gives_a_request_or_a_plain_error(data, sample):
    try:
        outcome = read(damaged(data.draw, sample[1]))
    except BadInput as error:
        outcome = str(error)
    assert isinstance(outcome, events.Request) or (outcome.isprintable() and len(outcome) < 500)
    if isinstance(outcome, events.Resume):
        assert json.dumps(write_state(outcome.checkpoint), allow_nan=False)
