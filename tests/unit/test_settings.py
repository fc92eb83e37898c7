"""Settings as people type them."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from drainer.errors import BadInput
from drainer.fleet.groups import names_group
from drainer.model.selector import parse_selector
from drainer.settings import Settings, read_settings, settings_in_force
from sandbox.template import Template

NAMES = sorted(Template().properties("Function")["Environment"]["Variables"])


def test_empty_means_unset():
    assert read_settings(dict.fromkeys(NAMES, " ")) == Settings()


def test_case_and_spaces_do_not_matter():
    typed = {
        "AUTO_SCALING_GROUPS": " a , b c,spot-*,a,",
        "TIMEOUT_RESULT": "abandon",
        "ON_REBALANCE": "Drain ",
        "KEEP_SERVING": "FALSE",
        "DRAIN_TIMEOUT_SECONDS": " 90\n",
    }
    settings = read_settings(typed)
    assert settings.groups == ("a", "b c", "spot-*")
    assert (settings.timeout_result, settings.on_rebalance) == ("ABANDON", "drain")
    assert (settings.policy.keep_serving, settings.drain_timeout_seconds) == (False, 90)
    owned = [
        n for n in ("a", "ab", "spot-1", "A") if any(names_group(p, n) for p in settings.groups)
    ]
    assert owned == ["a", "spot-1"]


def test_a_tag_is_a_key_with_or_without_a_value():
    tags = read_settings({"GROUP_TAGS": "a/b , eks:name = c=d"}).group_tags
    assert tags == (("a/b", None), ("eks:name", "c=d"))


def test_sam_local_drops_the_default_tags_and_keeps_chosen_ones():
    def tags(**parameters):
        variables = Template(ClusterName="prod", **parameters).variables()
        return read_settings({**variables, "AWS_SAM_LOCAL": "true"}).group_tags

    assert (tags(), tags(GroupTags="team=a")) == ((), (("team", "a"),))


def test_sam_local_is_a_dry_run_unless_told_otherwise_and_ignores_its_made_up_arns():
    local = {"AWS_SAM_LOCAL": "true", "STATE_MACHINE_ARN": "made-up", "STACK_ID": "made-up"}
    assert read_settings(local) == Settings(local=True, dry_run=True)
    assert read_settings(local | {"DRY_RUN": "false"}) == Settings(local=True)


def test_the_settings_in_force_are_those_that_are_set_even_if_bad():
    given = {"POD_SELECTOR": "a in (", "KUBE_CONFIG_OBJECT": "k", "DRY_RUN": "true"}
    others = {"CLUSTER_NAME": "", "AWS_SAM_LOCAL": "true", "HOME": "/"}
    assert settings_in_force(given | others) == given


def test_with_no_stack_the_function_names_the_hooks_owner():
    assert read_settings({"AWS_LAMBDA_FUNCTION_NAME": "mine"}).stack_name == "mine"


@pytest.mark.parametrize(
    ("name", "value", "told"),
    [
        ("DRY_RUN", "yes", "true or false"),
        ("ON_DEADLINE", "force", "leave or delete"),
        ("DRAIN_TIMEOUT_SECONDS", "5m", "whole number of seconds"),
        ("DRAIN_TIMEOUT_SECONDS", "0", "from 1 to 172800"),
        ("HANDOFF_AFTER_SECONDS", "-1", "from 0 to"),
        ("CLUSTER_NAME", "arn:aws:eks:us-east-1:1:cluster/a", "not its ARN"),
        ("AUTO_SCALING_GROUPS", "a*b", "may end in"),
        ("AUTO_SCALING_GROUPS", '["a", "b"]', "separated by commas"),
        ("AUTO_SCALING_GROUPS", ",", "group names"),
        ("AUTO_SCALING_GROUPS", ",".join(map(str, range(26))), "may list 25"),
        ("GROUP_TAGS", "team=", "key or key=value"),
        ("GROUP_TAGS", "=a", "key or key=value"),
        ("GROUP_TAGS", "kubernetes.io/cluster/*", "key or key=value"),
        ("GROUP_TAGS", ",", "key or key=value"),
        ("HEARTBEAT_TIMEOUT_SECONDS", "7201", "from 30 to 7200"),
        ("NOTIFICATION_TOPIC_KEY_ARN", "alias/topic", "key's ARN"),
        ("SKIP_NAMESPACES", "kube-system monitoring", "separated by commas"),
        ("POD_SELECTOR", "app: web", "not a selector term"),
        ("POD_SELECTOR", "a" * 4097, "4096 characters"),
        ("MAX_PARALLEL_DRAINS", "0", "from 1 to 9999"),
        ("MAX_PARALLEL_DRAINS", "10000", "from 1 to 9999"),
        ("KUBE_CONFIG_BUCKET", "configs", "set together"),
        ("KUBE_CONFIG_BUCKET", "s3://configs", "without s3://"),
    ],
)
def test_a_bad_value_is_refused_by_name_with_what_is_allowed(name, value, told):
    with pytest.raises(BadInput, match=f"{name}.*{told}"):
        read_settings({name: value})


@given(st.sampled_from(NAMES), st.text() | st.text("0123456789 ,*-aT(!=)"))
def test_any_value_is_taken_or_refused_by_name(name, value):
    try:
        outcome = read_settings({name: value})
    except BadInput as error:
        outcome = str(error)
    assert isinstance(outcome, Settings) or (name in outcome and outcome.isprintable())


@given(st.text() | st.text("ab1 ,()=!<>in"), st.dictionaries(st.text("ab"), st.text()))
def test_any_selector_is_refused_or_gives_an_answer(text, labels):
    try:
        selector = parse_selector(text)
    except BadInput:
        return
    assert bool(selector.requirements) == bool(text.strip())
    each = [requirement.matches(labels) for requirement in selector.requirements]
    assert selector.matches(labels) is (False not in each)
