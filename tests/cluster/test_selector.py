"""Our selector against the API server's own answers."""

from hypothesis import example, given
from hypothesis import strategies as st

from drainer.errors import BadInput
from drainer.model.selector import parse_selector
from sandbox.api import Refused

LABELS = [
    {},
    {"a": ""},
    {"a": "b"},
    {"a": "1", "b": "a"},
    {"a": "10", "in": "notin"},
    {"x.io/a": "b", "b": "02"},
]
WORDS = st.sampled_from(["a", "b", "1", "2", "", "in", "notin", "x.io/a", "-a", "A_b", "/a", "é"])
GAP = st.sampled_from(["", " ", "  ", "\t"])
COMPARISON = st.tuples(WORDS, GAP, st.sampled_from(["=", "==", "!=", "<", ">"]), GAP, WORDS)
MEMBERSHIP = st.tuples(
    WORDS,
    st.sampled_from([" in (", " notin(", " in\t( "]),
    st.lists(WORDS, max_size=5).map(",".join),
    st.just(")"),
)
TERM = st.one_of(COMPARISON, MEMBERSHIP, st.tuples(st.sampled_from(["", "!", "! "]), WORDS)).map(
    "".join
)
NOISE = st.lists(WORDS | st.sampled_from(list(" ,()=!<>")), max_size=7).map("".join)


def test_it_accepts_and_selects_what_the_api_server_does(scene):
    for number, labels in enumerate(LABELS):
        scene.apps.create("configmaps", f"map-{number}", metadata={"labels": labels})

    @given(st.lists(TERM, min_size=1, max_size=2).map(",".join) | NOISE)
    @example("app!=csi-attacher,app!=csi-provisioner")
    @example("a in (b,,)")
    @example("a in (b, , ,)")
    @example("a in (b,,,,)")
    @example("a notin (,,)")
    @example("a in (,,b)")
    def compare(text):
        try:
            found = scene.api.items("configmaps", scene.apps.namespace, labelSelector=text)
            theirs = [each["metadata"].get("labels", {}) for each in found]
        except Refused:
            theirs = None
        try:
            ours = list(filter(parse_selector(text).matches, LABELS))
        except BadInput:
            ours = None
        assert ours == theirs

    compare()
