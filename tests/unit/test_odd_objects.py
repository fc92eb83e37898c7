"""Marks, states and Kubernetes objects that are damaged, impossible or huge."""

import json
import pickle
from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from drainer.decide import decide
from drainer.decide.limits import grace_for
from drainer.errors import BadInput
from drainer.invocation.reply import reply_from
from drainer.kube import objects
from drainer.kube.pods import read_pod
from drainer.model.deadline import Deadline
from drainer.model.decisions import Action, Reason, Status
from drainer.model.notice import NEVER
from drainer.model.objects import Node
from drainer.model.policy import Policy
from drainer.model.selector import parse_selector
from drainer.model.snapshot import Pdbs, Snapshot
from drainer.stored.drain_state import EXTRAS, MARKS, read_drain_state, write_drain_state
from drainer.stored.fields import Damaged
from drainer.stored.state import read_checkpoint
from sandbox import ROOT

NOW = 1768469420
REPLY = json.loads((ROOT / "tests/stored/reply-v1.json").read_text())
SAMPLE_MARKS = json.loads((ROOT / "tests/stored/marks-v1.json").read_text())
SAMPLE_EXTRAS = {
    "version": 1,
    "tainted": True,
    "notices": [{**SAMPLE_MARKS["notices"][0], "source": "maintenance", "id": "m"}],
    "additions": {"hook-0c3b7d92a1e8": {"limit": NOW + 9999, "group": "workers", "hook": "h"}},
    "orders": [{"command": "extend", "by": "me", "at": NOW, "notices": ["a"], "until": NOW}],
    "drain": {"id": SAMPLE_MARKS["drain_id"], "teller": "a"},
}
ODD = st.sampled_from(
    [
        *(None, True, 0, -1, 1e12, -1e300, 10**400, float("nan"), float("inf"), NEVER, 0.001),
        *("", "hook", "\ud800", "\x1b[2J", "x" * 2000, [], [[]], [{}], {}, {"source": []}),
    ]
)
TIMES = st.sampled_from(
    [
        None,
        "0000-01-01T00:00:00Z",
        "0001-01-01T00:00:00Z",
        "-0001-12-31T23:00:00Z",
        "1734-01-01T00:00:00Z",
        "1970-01-01T00:00:00Z",
        "2026-01-15T09:30:00Z",
        "9999-12-31T23:59:59Z",
        "10000-01-01T00:59:59Z",
    ]
)
NUMBERS = st.sampled_from([-(2**63), -1, 0, 1, 30, 2**31 - 1, 10**10, 2**63 - 1])
HUGE = "x" * 250_000 + "😀"
MANY = {f"k{number}": "v" * 63 for number in range(20_000)}


def places(value, path=()):
    yield path
    if isinstance(value, dict | list):
        for key in value if isinstance(value, dict) else range(len(value)):
            yield from places(value[key], (*path, key))


def put(value, path, new):
    if not path:
        return new
    copy = value.copy()
    copy[path[0]] = put(value[path[0]], path[1:], new) if path[1:] else new
    return copy


def damaged(sample):
    """One value is replaced, or one field is added."""
    paths = list(places(sample))
    added = sorted({(*p[:-1], "later") for p in paths if p and isinstance(p[-1], str)}, key=str)
    return st.builds(put, st.just(sample), st.sampled_from(paths + added), ODD)


def annotation(sample):
    text = json.dumps(sample)
    cut = st.integers(0, len(text)).map(lambda length: text[:length])
    return damaged(sample).map(json.dumps) | st.just("[" * 100_000) | st.text() | cut


def raw_pod(meta=None, spec=None, status=None):
    names = {"namespace": "apps", "name": "web", "uid": "u"}
    return {"metadata": names | (meta or {}), "spec": spec or {}, "status": status or {}}


def raw_node(meta=None, **more):
    return {"metadata": {"name": "n", "uid": "u", "resourceVersion": "1", **(meta or {})}, **more}


def assert_can_be_replied(checkpoint):
    """As strict JSON, which the next invocation can read."""
    text = json.dumps(reply_from(checkpoint), allow_nan=False)
    assert read_checkpoint(json.loads(text)).notice == checkpoint.notice
    assert len(text) < 16_000


@given(
    st.fixed_dictionaries(
        {MARKS: annotation(SAMPLE_MARKS), EXTRAS: st.just(json.dumps(SAMPLE_EXTRAS))}
    )
    | st.fixed_dictionaries(
        {MARKS: st.just(json.dumps(SAMPLE_MARKS)), EXTRAS: annotation(SAMPLE_EXTRAS)}
    )
)
def test_any_marks_are_refused_or_can_be_written_again(annotations):
    node = objects.read_node(raw_node({"annotations": annotations}))
    try:
        state = read_drain_state(annotations)
    except Damaged:
        assert objects.node_patch(node, node)["metadata"]["annotations"] == {}
        return
    written = {name: text for name, text in write_drain_state(state).items() if text}
    again = read_drain_state(written)
    assert {name: text for name, text in write_drain_state(again).items() if text} == written
    assert [(n.key, n.deadline) for n in again.notices] == [
        (n.key, n.deadline) for n in state.notices
    ]
    assert all(0 <= n.since <= n.deadline <= NEVER for n in state.notices)


@given(damaged(REPLY).filter(lambda reply: isinstance(reply, dict)))
def test_any_state_is_refused_plainly_or_can_be_replied_again(reply):
    try:
        outcome = read_checkpoint(reply)
    except BadInput as error:
        outcome = str(error)
    if isinstance(outcome, str):
        assert outcome.isprintable()
    else:
        assert_can_be_replied(outcome)


@given(st.tuples(TIMES, TIMES, TIMES), st.tuples(*[NUMBERS] * 5), st.sampled_from([None, NOW + 60]))
def test_impossible_times_and_numbers_give_a_decision_and_a_reply(times, numbers, gone_at):
    (created, deleted, changed), (grace, deletion_grace, allowed, healthy, desired) = times, numbers
    meta = {
        "creationTimestamp": created,
        "deletionTimestamp": deleted,
        "deletionGracePeriodSeconds": deletion_grace,
    }
    pod = read_pod(raw_pod(meta, {"terminationGracePeriodSeconds": grace}))
    counts = {"disruptionsAllowed": allowed, "currentHealthy": healthy, "desiredHealthy": desired}
    pdb = objects.read_pdb(raw_pod({"resourceVersion": "1"}, {"selector": {}}, counts))
    silent = {"type": "Ready", "status": "Unknown", "lastTransitionTime": changed}
    node = objects.read_node(raw_node(status={"conditions": [silent]}))
    around = Snapshot(
        NOW,
        node,
        [pod],
        deadline=Deadline(NOW + 60, gone_at),
        dead=node.is_dead(NOW),
        pdbs=Pdbs([pdb]),
    )

    decisions = decide(around).pods

    assert (pod.deleted_at is None) == (deleted is None)
    assert grace_for(pod, around) is None or 1 <= grace_for(pod, around) <= 60
    checkpoint = read_checkpoint(REPLY)
    tally = replace(checkpoint.progress.tally, newest_pod_at=pod.created_at)
    progress = replace(checkpoint.progress, tally=tally)
    assert_can_be_replied(
        replace(checkpoint, status=Status(remaining=tuple(decisions)), progress=progress)
    )


@pytest.mark.parametrize(
    ("deleted", "grace", "action"),
    [
        ("0000-01-01T00:00:00Z", 30, Action.GIVE_UP),
        ("10000-01-01T00:59:59Z", 30, Action.AWAIT),
        ("1758-01-01T00:00:00Z", 10**10, Action.AWAIT),  # an overflow, and no sign of being overdue
    ],
)
def test_a_deletion_at_an_impossible_time_is_still_a_deletion(deleted, grace, action):
    meta = {"deletionTimestamp": deleted, "deletionGracePeriodSeconds": grace}
    [decision] = decide(Snapshot(NOW, Node("n", "n"), [read_pod(raw_pod(meta))])).pods
    assert decision.action is action


@pytest.mark.parametrize("since", ["0000-01-01T00:00:00Z", "1970-01-01T00:00:00Z"])
def test_a_node_is_not_dead_for_being_silent_since_an_impossible_time(since):
    silent = {"type": "Ready", "status": "Unknown", "lastTransitionTime": since}
    assert not objects.read_node(raw_node(status={"conditions": [silent]})).is_dead(NOW)


def test_little_is_kept_of_a_huge_pod_and_all_that_the_rules_ask_about():
    long = "example.com/a-key-that-is-longer-than-the-others"
    owner = {"kind": HUGE, "name": HUGE, "uid": HUGE, "apiVersion": HUGE, "controller": True}
    waiting = {"state": {"waiting": {"reason": HUGE, "message": HUGE}}}
    raw = raw_pod(
        {
            "labels": {**MANY, long: "a"},
            "annotations": {**MANY, long: "b", "big": HUGE, "node-drainer/policy": HUGE},
            "ownerReferences": [owner],
            "finalizers": list(MANY),
        },
        {"volumes": [{"name": key, "persistentVolumeClaim": {"claimName": key}} for key in MANY]},
        {"phase": HUGE, "containerStatuses": [waiting]},
    )
    policy = Policy(selector=parse_selector(f"{long}=a"), wait_annotations=((long, "b"),))

    pod = read_pod(raw, policy.selector.keys)

    assert len(pickle.dumps(pod)) < 20_000
    assert (
        decide(Snapshot(NOW, Node("n", "n"), [pod], policy=policy)).pods[0].reason
        is Reason.ANNOTATION
    )


def test_a_huge_pod_still_tells_its_workload_and_whether_it_is_a_daemon():
    owner = {"kind": "ReplicaSet", "name": "web-1", "uid": "u", "apiVersion": "apps/v1"}
    meta = {
        "labels": {**MANY, "pod-template-hash": "1"},
        "ownerReferences": [{**owner, "controller": True}],
    }
    daemon = {"annotations": {**MANY, "cluster-autoscaler.kubernetes.io/daemonset-pod": "true"}}
    assert str(read_pod(raw_pod(meta)).workload) == "Deployment apps/web"
    assert read_pod(raw_pod(daemon)).is_daemon


def test_little_is_kept_of_a_huge_node():
    addresses = [{"type": "InternalIP", "address": each} for each in [HUGE, *MANY]]
    node = objects.read_node(
        raw_node(
            {"labels": MANY, "annotations": {"big": HUGE}},
            spec={"providerID": f"aws:///{HUGE}/i-0123456789abcdef0"},
            status={"addresses": addresses, "nodeInfo": {"bootID": HUGE}},
        )
    )
    assert (len(pickle.dumps(node)) < 20_000, node.instance_id) == (True, "i-0123456789abcdef0")
