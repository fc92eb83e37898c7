"""Events as AWS sends them, and as people save and paste them."""

import json
from datetime import UTC, datetime
from email.utils import format_datetime

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from drainer import events
from drainer.errors import BadInput
from drainer.invocation.event_fields import Ignore
from drainer.maintenance.health import Maintenance
from drainer.model.notice import NEVER
from drainer.settings import Settings
from drainer.stored.fields import Fields
from drainer.stored.notice import read_notice, write_additions, write_notice
from drainer.stored.state import write_state
from sandbox import ROOT

SAMPLES = {file.stem: json.loads(file.read_text()) for file in (ROOT / "events").glob("*.json")}
HOOK = SAMPLES["terminate"]
SENT = datetime.fromisoformat(HOOK["time"]).timestamp()
LONGER_NAME = "EC2 Interruptible Capacity Reservation Instance Interruption Warning"
A, B = "i-0123456789abcdef0", "i-0fedcba987654321f"
HOUR = 3600
WINDOW = 14 * 24 * HOUR - HOUR / 2  # from the sample's time to its scheduled time
REPLY = json.loads((ROOT / "tests/stored/reply-v1.json").read_text())


def read(event, **settings):
    everything = {"on_rebalance": "drain", "on_maintenance": "drain", "after_shutdown": "taint"}
    return events.read_event(event, Settings(**everything | settings), SENT + 50)


def with_detail(sample="terminate", /, **detail):
    return {**SAMPLES[sample], "detail": {**SAMPLES[sample]["detail"], **detail}}


def health(**detail):
    return with_detail("maintenance", **detail)


@pytest.mark.parametrize(
    ("event", "settings", "seconds"),
    [
        (HOOK, {}, 3600),
        (SAMPLES["spot"], {}, 115),
        (SAMPLES["capacity-reservation"], {}, 115),
        ({**SAMPLES["capacity-reservation"], "detail-type": LONGER_NAME}, {}, 115),
        (SAMPLES["rebalance"], {"drain_timeout_seconds": 60}, 60),
        (HOOK, {"local": True}, 3650),
        ({**HOOK, "time": "2026-01-15 10:30:00.000+01:00"}, {}, 3600),
        ({**HOOK, "time": "2099-01-01T00:00:00Z"}, {}, 3650),
    ],
)
def test_the_deadline_counts_from_the_events_time(event, settings, seconds):
    assert read(event, **settings).checkpoint.last_deadline_at == SENT + seconds


@pytest.mark.parametrize(
    ("event", "settings", "why"),
    [
        (with_detail(LifecycleTransition="autoscaling:EC2_INSTANCE_LAUNCHING"), {}, "not a term"),
        (health(), {"on_maintenance": "ignore"}, "ON_MAINTENANCE"),
        (health(eventRegion="eu-west-1"), {}, "in region 'eu-west-1'"),
        (health(backupEvent="true"), {}, "another region"),
        (health(affectedAccount="210987654321"), {}, "in account"),
        (health(eventTypeCategory="accountNotification"), {}, "takes no machine"),
        (health(eventTypeCode="AWS_EC2_INSTANCE_NETWORK_MAINTENANCE_SCHEDULED"), {}, "takes no"),
        (health(eventTypeCode="AWS_EC2_PLANNED_LIFECYCLE_EVENT"), {}, "takes no machine"),
        (health(eventTypeCode="AWS_RDS_INSTANCE_REBOOT_SCHEDULED"), {}, "takes no machine"),
        (SAMPLES["state-change"], {"after_shutdown": "leave"}, "AFTER_SHUTDOWN"),
        (with_detail("state-change", state="stopping"), {}, "neither on nor off"),
    ],
)
def test_an_event_that_asks_for_nothing_is_ignored_with_the_reason(event, settings, why):
    assert isinstance(request := read(event, **settings), Ignore)
    assert why in request.why


@pytest.mark.parametrize(
    ("code", "comes_back"),
    [
        ("INSTANCE_RETIREMENT_SCHEDULED", False),
        ("PERSISTENT_INSTANCE_RETIREMENT_EXPEDITED", False),
        ("INSTANCE_STOP_SCHEDULED", False),
        ("INSTANCE_TERMINATION_SCHEDULED", False),
        ("INSTANCE_REBOOT_FLEXIBLE_MAINTENANCE_SCHEDULED", True),
        ("SYSTEM_REBOOT_MAINTENANCE_SCHEDULED", True),
        ("INSTANCE_POWER_MAINTENANCE_SCHEDULED", True),
    ],
)
def test_maintenance_takes_the_machine_at_its_time_and_a_reboot_gives_it_back(code, comes_back):
    notice = read(health(eventTypeCode=f"AWS_EC2_{code}")).notice
    assert (notice.since, notice.deadline, notice.final) == (SENT, SENT + WINDOW, True)
    assert notice.back_by == (SENT + WINDOW + 2 * HOUR if comes_back else NEVER)


@pytest.mark.parametrize(
    ("detail", "settings", "starts_in", "ends_in"),
    [
        ({"startTime": "Thu, 15 Jan 2026 10:30:00 GMT", "endTime": None}, {}, HOUR, 3 * HOUR),
        ({"startTime": "2026-01-15T10:30:00Z", "endTime": ""}, {}, HOUR, 3 * HOUR),
        ({"startTime": "Sat, 3 Jan 2026 09:30:00 GMT"}, {}, -12 * 24 * HOUR, WINDOW + 2 * HOUR),
        ({"endTime": "Thu, 29 Jan 2026 09:30:00 GMT"}, {}, WINDOW, WINDOW + HOUR / 2),
        ({}, {"local": True}, WINDOW + 50, WINDOW + 2 * HOUR + 50),
    ],
)
def test_a_maintenance_window(detail, settings, starts_in, ends_in):
    notice = read(health(**detail), **settings).notice
    assert (notice.scheduled_at - SENT, notice.back_by - SENT) == (starts_in, ends_in)


def entities(*values, **more):
    return [{"entityValue": value, **more} for value in values]


@pytest.mark.parametrize(
    ("listed", "affected", "resolved"),
    [
        (entities(B, f"arn:aws-cn:ec2:cn-north-1:123456789012:instance/{A}", B), (B, A), ()),
        (entities("h-0123456789abcdef0", "AWS_ACCOUNT", f"vol-{A}"), (), ()),
        (entities(A, status="RESOLVED") + entities(B, status="IMPAIRED"), (B,), (A,)),
        ([], (A,), ()),  # from `resources`
    ],
)
def test_the_instances_of_a_page(listed, affected, resolved):
    page = read(health(affectedEntities=listed))
    assert (page.affected, page.resolved) == (affected, resolved)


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
        (health(startTime="next Thursday"), "detail.startTime cannot be 'next Thursday'"),
        (health(startTime="Thu, 29 Jan 2026 09:00:00"), "detail.startTime cannot be"),
        (health(eventTypeCode="AWS_EC2_INSTANCE_STOP_SCHEDULED."), "eventTypeCode cannot be"),
        (with_detail("state-change", state="stopped."), "detail.state cannot be"),
        (health(eventArn=None), "has no detail.eventArn"),
        (health(affectedEntities=A), "detail.affectedEntities cannot be"),
        (health(affectedEntities=[A]), "entry in detail.affectedEntities cannot be"),
        (with_detail("state-change", state=80), "detail.state cannot be 80"),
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


TIMES = st.datetimes(timezones=st.just(UTC)).flatmap(
    lambda time: st.sampled_from([time.isoformat(), format_datetime(time, usegmt=True)])
)


def damaged(draw, value):
    if not isinstance(value, dict | list) or not value or draw(st.integers(0, 5)) == 0:
        return draw(JSON | TIMES)
    if isinstance(value, list):
        return [damaged(draw, value[0]), *value[1:]]
    # Most of what is read lies in the detail.
    key = draw(st.sampled_from(sorted(value) + ["detail"] * len(value) * ("detail" in value)))
    return {**value, key: damaged(draw, value[key])}


FUZZED = {**SAMPLES, "reply": {"state": REPLY["state"]}}


@pytest.mark.parametrize("name", sorted(FUZZED))
@settings(max_examples=settings().max_examples // 3)
@given(data=st.data(), local=st.booleans())
def test_any_damage_gives_a_request_or_a_plain_error(name, data, local):
    try:
        outcome = read(damaged(data.draw, FUZZED[name]), local=local)
    except BadInput as error:
        outcome = str(error)
    assert isinstance(outcome, events.Request) or (outcome.isprintable() and len(outcome) < 500)
    if isinstance(outcome, events.Begin | events.Resume):
        assert json.dumps(write_state(outcome.checkpoint), allow_nan=False)
    if isinstance(outcome, Maintenance):
        stored = write_notice(outcome.notice) | write_additions(outcome.notice)
        assert read_notice(Fields(stored, "notice")) == outcome.notice
