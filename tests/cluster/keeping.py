"""What the tests of kept pods share."""

from sandbox.processes import until

SPREAD = {
    "topologySpreadConstraints": [
        {
            "maxSkew": 1,
            "topologyKey": "kubernetes.io/hostname",
            "whenUnsatisfiable": "DoNotSchedule",
            "nodeTaintsPolicy": "Honor",
            "labelSelector": {"matchLabels": {"app": "web"}},
        }
    ]
}


def reasons(reply):
    return sorted(pod["reason"] for pod in reply["remaining"])


def settled(scene, event, *expected, **settings):
    """Steps until these are the reasons, and gives that reply."""
    replies = [event]

    def step():
        replies.append(scene.step(replies[-1], **settings))
        assert not replies[-1]["done"], replies[-1]
        return reasons(replies[-1]) == sorted(expected)

    until(step, f"the reasons {expected}")
    return replies[-1]
